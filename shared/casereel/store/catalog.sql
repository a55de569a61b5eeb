CREATE TABLE cases (
    key TEXT PRIMARY KEY,              -- permanent and opaque
    case_id TEXT NOT NULL UNIQUE,      -- its name
    status TEXT NOT NULL DEFAULT 'queued',
    error TEXT,
    profile TEXT,                      -- JSON: the last one used
    phasing TEXT,                      -- JSON: its workflow and its phase model
    begun TEXT,                        -- JSON: the model and back end that its detection began with
    run INTEGER REFERENCES runs,       -- its current result
    last_order TEXT,                   -- JSON: how the service was last asked to analyse it
    failure TEXT,                      -- why that failed, even if an earlier result stands
    sheet TEXT NOT NULL DEFAULT '{}'   -- JSON: its cells of the case sheet, as text
) STRICT;
CREATE INDEX cases_by_run ON cases (run);

-- Rows of a case sheet that fit no case yet, or more than one.
CREATE TABLE waiting_rows (
    case_id TEXT PRIMARY KEY,
    content TEXT NOT NULL,             -- JSON
    why TEXT
) STRICT;

-- The edges of windows and segments. They lie on a recording's clock, so that regrouping moves them with it.
CREATE TABLE marks (
    case_key TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
    segment TEXT NOT NULL,             -- empty for the window
    is_end INTEGER NOT NULL,
    recording TEXT,                    -- NULL for the case's clock, until the case is whole
    at_s REAL NOT NULL
) STRICT;
CREATE INDEX marks_of_case ON marks (case_key);
CREATE INDEX marks_of_recording ON marks (recording);

-- Labels in the order that they first came. A label's place gives it its colour.
CREATE TABLE labels (place INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;

-- JSON values: the store's id and secret, where its objects lie, the sheet's columns, the retention rule, and the
-- coordinator's last report.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

-- It rises whenever a view may have changed, so that readers know when their caches are stale.
CREATE TABLE revision (number INTEGER NOT NULL) STRICT;
INSERT INTO revision VALUES (0);
CREATE TRIGGER case_added AFTER INSERT ON cases
BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER case_changed AFTER UPDATE OF case_id, status, run, sheet ON cases
BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER case_removed AFTER DELETE ON cases
BEGIN UPDATE revision SET number = number + 1; END;

CREATE TABLE recordings (
    id TEXT PRIMARY KEY,
    case_key TEXT NOT NULL REFERENCES cases,
    position INTEGER,                  -- in its case; NULL once a fuller copy has taken its place
    copy_of TEXT,                      -- that fuller copy
    is_parted INTEGER NOT NULL DEFAULT 0,  -- a person has split its case
    was_in_order INTEGER NOT NULL DEFAULT 0,  -- and no chapter was missing just before it
    name TEXT NOT NULL,
    path BLOB,                         -- where it was last seen; NULL for uploads and imported detections
    case_names TEXT NOT NULL DEFAULT '[]',  -- JSON: earlier ones, which erasure takes out of the audit log
    size INTEGER NOT NULL,
    head TEXT,                         -- a digest of its first bytes, which finds fuller copies
    error TEXT,                        -- why nothing of it can be read
    duration_s REAL,
    width INTEGER,
    height INTEGER,
    started_at REAL,
    review_s REAL,                     -- that people have spent on its case's phases
    analysis TEXT REFERENCES analyses  -- the one that its case last used
) STRICT;
CREATE INDEX recordings_of_case ON recordings (case_key, position);
CREATE INDEX recordings_by_head ON recordings (head);
CREATE INDEX copies ON recordings (copy_of) WHERE copy_of NOT NULL;

-- What a file held when it was last read, so that it need not be read again.
CREATE TABLE files (
    folder BLOB NOT NULL,
    name BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    recording TEXT NOT NULL REFERENCES recordings,
    PRIMARY KEY (folder, name)
) STRICT;
CREATE INDEX files_of_recording ON files (recording);

-- What `auto` has settled on.
CREATE TABLE precisions (
    model_id TEXT NOT NULL,
    device TEXT NOT NULL,
    precision TEXT NOT NULL,
    precision_check TEXT NOT NULL,     -- JSON
    PRIMARY KEY (model_id, device)
) STRICT;

-- One recording's detections.
CREATE TABLE analyses (
    key TEXT PRIMARY KEY,
    recording TEXT NOT NULL REFERENCES recordings,
    model TEXT NOT NULL,
    model_id TEXT,                     -- NULL without a detector of ours, as are the settings below
    classes TEXT NOT NULL,             -- JSON
    imgsz INTEGER,
    preprocess TEXT,                   -- JSON, or empty
    every_frame INTEGER NOT NULL,
    engine TEXT,
    device TEXT,
    precision TEXT,
    precision_check TEXT,
    versions TEXT NOT NULL,            -- JSON
    duration_s REAL NOT NULL,
    damage TEXT,
    detect_s REAL
) STRICT;

-- One result of a case.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    case_key TEXT NOT NULL REFERENCES cases,
    timeline TEXT NOT NULL,            -- the folder of its objects
    finished_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f')),
    status TEXT NOT NULL,
    error TEXT,
    losses TEXT NOT NULL,              -- JSON: a sentence for each file that lacks something, however little
    model TEXT NOT NULL,
    model_id TEXT,
    profile TEXT NOT NULL,
    profile_settings TEXT NOT NULL,    -- JSON
    versions TEXT NOT NULL,
    imgsz INTEGER,
    every_frame INTEGER NOT NULL,
    device TEXT,
    precision TEXT,
    precision_check TEXT,
    detect_s REAL,
    smooth_s REAL NOT NULL,
    recorded_s REAL NOT NULL,
    window_start_s REAL,
    window_end_s REAL,
    corrections TEXT NOT NULL,         -- a digest of those that it includes
    duration_s REAL NOT NULL,          -- of the window, if there is one, like the metrics
    missing_s REAL NOT NULL,
    frame_count INTEGER NOT NULL,
    inferred_count INTEGER NOT NULL,
    phase_model TEXT,
    proposal TEXT,                     -- the folder of what that model proposed
    coverage_pct REAL,                 -- NULL without a detector, as are the figures below
    instrument_pct REAL,
    unlabelled_pct REAL,
    transition_pct REAL,
    overlap_pct REAL,
    lead_in_s REAL,
    lead_out_s REAL,
    swap_count INTEGER,
    swaps_per_hour REAL,
    raw_coverage_pct REAL,
    raw_swap_count INTEGER,
    corrected_pct REAL,
    reviewed_pct REAL
) STRICT;
CREATE INDEX runs_of_case ON runs (case_key);

-- Where each recording lies on the case's clock.
CREATE TABLE run_parts (
    run INTEGER NOT NULL REFERENCES runs,
    analysis TEXT NOT NULL REFERENCES analyses,
    first_frame INTEGER NOT NULL,
    offset_s REAL NOT NULL,
    PRIMARY KEY (run, analysis)
) STRICT;

-- Those of its other cameras and fallbacks.
CREATE TABLE run_cameras (
    run INTEGER NOT NULL REFERENCES runs,
    camera TEXT NOT NULL,
    analysis TEXT NOT NULL REFERENCES analyses,
    first_frame INTEGER NOT NULL,
    offset_s REAL NOT NULL,
    rate REAL NOT NULL,
    thresholds TEXT NOT NULL,          -- JSON
    PRIMARY KEY (run, camera, analysis)
) STRICT;

CREATE TABLE run_thresholds (
    run INTEGER NOT NULL REFERENCES runs,
    class_name TEXT NOT NULL,
    threshold REAL NOT NULL,
    PRIMARY KEY (run, class_name)
) STRICT;

CREATE TABLE run_instruments (
    run INTEGER NOT NULL REFERENCES runs,
    class_name TEXT NOT NULL,
    role TEXT NOT NULL,
    active_s REAL NOT NULL,
    active_pct REAL NOT NULL,
    raw_active_s REAL,
    visible_s REAL NOT NULL,
    bout_count INTEGER NOT NULL,
    PRIMARY KEY (run, class_name)
) STRICT;

CREATE TABLE run_segments (
    run INTEGER NOT NULL REFERENCES runs,
    segment TEXT NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    metrics TEXT NOT NULL,             -- JSON: as in `runs`
    PRIMARY KEY (run, segment)
) STRICT;

CREATE TABLE run_motion (
    run INTEGER NOT NULL REFERENCES runs,
    class_name TEXT NOT NULL,
    point TEXT NOT NULL,
    sample_hz REAL NOT NULL,
    picture TEXT,
    tracked_s REAL NOT NULL,
    path_px REAL NOT NULL,
    speed_px_s REAL NOT NULL,
    still_s REAL NOT NULL,
    PRIMARY KEY (run, class_name, point)
) STRICT;

CREATE TABLE run_flicker (
    run INTEGER PRIMARY KEY REFERENCES runs,
    swap_counts TEXT NOT NULL,         -- JSON, as is the next
    bout_counts TEXT NOT NULL
) STRICT;

CREATE TABLE run_swap_pairs (
    run INTEGER NOT NULL REFERENCES runs,
    from_label TEXT NOT NULL,
    to_label TEXT NOT NULL,
    swap_count INTEGER NOT NULL,
    undone_count INTEGER NOT NULL,
    PRIMARY KEY (run, from_label, to_label)
) STRICT, WITHOUT ROWID;

-- Each level's stretches cover the case, so some are unlabelled.
CREATE TABLE run_phases (
    run INTEGER NOT NULL REFERENCES runs,
    level TEXT NOT NULL,               -- phase, step or outside
    label TEXT NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    reviewed INTEGER NOT NULL,
    corrected INTEGER NOT NULL,
    confidence REAL,
    PRIMARY KEY (run, level, start_s)
) STRICT, WITHOUT ROWID;

CREATE TABLE run_doubts (
    run INTEGER NOT NULL REFERENCES runs,
    level TEXT NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    PRIMARY KEY (run, level, start_s)
) STRICT, WITHOUT ROWID;

CREATE TABLE run_phase_metrics (
    run INTEGER NOT NULL REFERENCES runs,
    level TEXT NOT NULL,
    place INTEGER NOT NULL,            -- in its workflow
    label TEXT NOT NULL,
    reviewed INTEGER NOT NULL,
    duration_s REAL NOT NULL,
    segment_count INTEGER NOT NULL,
    swap_count INTEGER,
    instrument_s REAL,
    instruments TEXT NOT NULL,         -- JSON: the seconds for which each is the label
    PRIMARY KEY (run, level, place)
) STRICT, WITHOUT ROWID;

-- People's word on a stretch of a recording. Later ones lie over earlier ones.
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    level TEXT NOT NULL,               -- instrument, phase, step or outside
    edit INTEGER NOT NULL,             -- rows that are made and undone together
    recording TEXT NOT NULL REFERENCES recordings ON DELETE CASCADE,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    label TEXT NOT NULL,
    is_reviewed INTEGER NOT NULL,
    author TEXT NOT NULL,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%S')),
    is_undone INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX corrections_of_recording ON corrections (recording);

-- Another source on the case that holds `recording`: another case, or another model on the same recordings.
CREATE TABLE cameras (
    id INTEGER PRIMARY KEY,
    recording TEXT NOT NULL REFERENCES recordings ON DELETE CASCADE,
    name TEXT NOT NULL,
    case_key TEXT UNIQUE REFERENCES cases,
    method TEXT,                       -- JSON, as is the profile
    profile TEXT,
    offset_s REAL NOT NULL,            -- where its clock starts, on that of `recording`
    rate REAL NOT NULL,                -- our seconds in one of its
    classes TEXT NOT NULL,             -- JSON: those that it is the fallback for
    swaps_sides INTEGER NOT NULL
) STRICT;
CREATE INDEX cameras_of_recording ON cameras (recording);

-- Frames that were drawn to be sorted by what they show.
CREATE TABLE sorted_frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    recording TEXT NOT NULL REFERENCES recordings ON DELETE CASCADE,
    frame INTEGER NOT NULL,
    time_s REAL NOT NULL,
    draw INTEGER NOT NULL,
    why TEXT NOT NULL,                 -- survey, unlabelled, doubtful or clean
    kind TEXT,
    author TEXT,
    UNIQUE (recording, frame)
) STRICT;

-- Second stages, learned timelines, backbones and phase models. A name ends in a digest of its weights.
CREATE TABLE fitted_models (name TEXT PRIMARY KEY, kind TEXT NOT NULL, scores TEXT NOT NULL) STRICT;

CREATE TABLE label_sets (
    name TEXT PRIMARY KEY,
    profile TEXT                       -- the shipped one that goes with its schema
) STRICT;

CREATE TABLE label_versions (
    label_set TEXT NOT NULL REFERENCES label_sets,
    version INTEGER NOT NULL,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%S')),
    who TEXT NOT NULL,
    change TEXT NOT NULL,
    schema TEXT NOT NULL,              -- JSON
    PRIMARY KEY (label_set, version)
) STRICT;

-- Cases that are known only by the stills of a dataset that was brought in.
CREATE TABLE outside_cases (name TEXT PRIMARY KEY, folder TEXT NOT NULL) STRICT;

CREATE TABLE label_frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label_set TEXT NOT NULL REFERENCES label_sets,
    name TEXT NOT NULL,                -- in CVAT. It is opaque.
    origin TEXT,                       -- its name in the dataset that it came with
    recording TEXT REFERENCES recordings ON DELETE CASCADE,
    outside TEXT REFERENCES outside_cases ON DELETE CASCADE,
    frame INTEGER,
    time_s REAL,                       -- on its recording's clock
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    picture TEXT NOT NULL,             -- an object's key
    thumbnail BLOB NOT NULL,
    round INTEGER NOT NULL,
    is_test INTEGER NOT NULL,
    why TEXT NOT NULL,                 -- it was chosen
    offered TEXT,                      -- JSON: its pre-labels; NULL if no model was asked
    UNIQUE (label_set, name)
) STRICT;
CREATE INDEX label_frames_of_recording ON label_frames (recording);
CREATE INDEX label_frames_of_outside ON label_frames (outside);

-- A frame's labels from this version on. Earlier ones are kept.
CREATE TABLE label_answers (
    frame INTEGER NOT NULL REFERENCES label_frames ON DELETE CASCADE,
    version INTEGER NOT NULL,
    shapes TEXT NOT NULL,              -- JSON
    checked TEXT NOT NULL,             -- JSON: each class that a person has checked it for, with its keypoints
    is_skipped INTEGER NOT NULL,
    PRIMARY KEY (frame, version)
) STRICT;

-- What is never trained on: a whole case or, with `from_s`, the rest of a recording.
CREATE TABLE label_holdouts (
    label_set TEXT NOT NULL REFERENCES label_sets,
    recording TEXT REFERENCES recordings ON DELETE CASCADE,
    outside TEXT REFERENCES outside_cases ON DELETE CASCADE,
    from_s REAL
) STRICT;

CREATE TABLE trainings (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,          -- from its frames, labels and settings
    model_id TEXT NOT NULL,
    name TEXT NOT NULL,
    label_set TEXT NOT NULL REFERENCES label_sets,
    version INTEGER NOT NULL,
    start_id TEXT,                     -- the model that it started from
    settings TEXT NOT NULL,            -- JSON, as are the scores
    scores TEXT NOT NULL,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%S'))
) STRICT;

-- What a model has seen, with what the model that it started from had.
CREATE TABLE trained_frames (
    model_id TEXT NOT NULL,
    frame INTEGER NOT NULL REFERENCES label_frames ON DELETE CASCADE,
    PRIMARY KEY (frame, model_id)
) STRICT;

-- The tables below are the service's. Their times are seconds since 1970.

CREATE TABLE models (
    name TEXT PRIMARY KEY,
    model_id TEXT NOT NULL,            -- empty if it has phases and no detector
    classes TEXT NOT NULL,             -- JSON, as are the two below
    profile TEXT NOT NULL,
    phasing TEXT,
    is_default INTEGER NOT NULL
) STRICT;

CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,               -- a token's name
    fingerprint TEXT,                  -- the client's name for the file, by which it resumes
    size INTEGER NOT NULL,
    received INTEGER NOT NULL DEFAULT 0,
    digests BLOB NOT NULL DEFAULT x'', -- the SHA-256 of each block that is stored
    expected TEXT,                     -- the recording's id, if the client gave it
    recording TEXT,                    -- its id, once all has arrived
    is_kept INTEGER NOT NULL DEFAULT 0,  -- its blocks are that recording's video
    touched_at REAL NOT NULL
) STRICT;
CREATE INDEX uploads_by_fingerprint ON uploads (fingerprint);
CREATE INDEX uploads_of_recording ON uploads (recording);

CREATE TABLE batches (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    case_order TEXT NOT NULL,          -- JSON: how its cases are to be analysed
    case_per_folder INTEGER NOT NULL,
    declared_at REAL NOT NULL
) STRICT;

CREATE TABLE batch_files (
    batch TEXT NOT NULL REFERENCES batches ON DELETE CASCADE,
    position INTEGER NOT NULL,
    bundle INTEGER NOT NULL,           -- files that make one case, and so wait for each other
    folder TEXT NOT NULL,              -- a digest: the name of a folder is often a patient's
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    upload TEXT,
    recording TEXT,                    -- set once it has arrived, or never will
    is_abandoned INTEGER NOT NULL DEFAULT 0,
    is_taken INTEGER NOT NULL DEFAULT 0,  -- it is in a case
    note TEXT,
    PRIMARY KEY (batch, position)
) STRICT;
CREATE INDEX waiting_files ON batch_files (batch, bundle) WHERE NOT is_taken;
CREATE INDEX batch_files_by_upload ON batch_files (upload);
CREATE INDEX batch_files_by_recording ON batch_files (recording);

CREATE TABLE queue (
    ticket INTEGER PRIMARY KEY AUTOINCREMENT,
    case_key TEXT NOT NULL UNIQUE REFERENCES cases ON DELETE CASCADE,
    model TEXT,                        -- NULL for the default
    done_pct REAL,
    obstacle TEXT
) STRICT;

-- Folders of objects that the catalog no longer refers to. A row goes once its folder has.
CREATE TABLE garbage (folder TEXT PRIMARY KEY) STRICT;

CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    roles TEXT NOT NULL,               -- JSON
    created_at REAL NOT NULL,
    expires_at REAL,
    revoked_at REAL
) STRICT;

-- A browser that has signed in.
CREATE TABLE sessions (
    digest TEXT PRIMARY KEY,
    token TEXT NOT NULL REFERENCES tokens,
    ends_at REAL NOT NULL
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    case_key TEXT,
    detail TEXT
) STRICT;
