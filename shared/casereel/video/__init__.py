"""Recordings as pictures on a clock: probing, decoding, and showing a frame as a player would."""
