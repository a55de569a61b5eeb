"""Features as they are usually made: `ffmpeg_transformers.py BACKBONE VIDEO`. FFmpeg scales, and pipes its frames."""

import subprocess
import sys

import imageio_ffmpeg
import torch
from transformers import AutoModel

folder, video = sys.argv[1:]
options = ["-v", "error", "-i", video, "-vf", "fps=1,scale=224:224", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
with subprocess.Popen([imageio_ffmpeg.get_ffmpeg_exe(), *options], stdout=subprocess.PIPE) as ffmpeg:
    model, found = AutoModel.from_pretrained(folder).eval(), []
    mean, spread = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    while content := ffmpeg.stdout.read(16 * 224 * 224 * 3):
        pictures = torch.frombuffer(bytearray(content), dtype=torch.uint8).reshape(-1, 224, 224, 3) / 255
        with torch.inference_mode():
            found.append(model(pixel_values=((pictures - mean) / spread).permute(0, 3, 1, 2)).pooler_output)
print(torch.cat(found).shape)
