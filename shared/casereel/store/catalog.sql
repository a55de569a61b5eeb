CREATE TABLE cases (
    key TEXT PRIMARY KEY,              -- permanent and opaque
    case_id TEXT NOT NULL UNIQUE,      -- its name
    status TEXT NOT NULL DEFAULT 'queued',
    error TEXT,
    profile TEXT,                      -- JSON: the last one used
    begun TEXT,                        -- JSON: the model and back end that its detection began with
    run INTEGER REFERENCES runs        -- its current result
) STRICT;

CREATE TABLE recordings (
    id TEXT PRIMARY KEY,
    case_key TEXT NOT NULL REFERENCES cases,
    position INTEGER,                  -- in its case; NULL once a fuller copy has taken its place
    name TEXT NOT NULL,
    path BLOB,                         -- where it was last seen; NULL for imported detections
    size INTEGER NOT NULL,
    head TEXT,                         -- a digest of its first bytes, which finds fuller copies
    error TEXT,                        -- why nothing of it can be read
    duration_s REAL,
    width INTEGER,
    height INTEGER,
    started_at REAL,
    analysis TEXT REFERENCES analyses  -- the one that its case last used
) STRICT;
CREATE INDEX recordings_of_case ON recordings (case_key, position);
CREATE INDEX recordings_by_head ON recordings (head);

-- What a file held when it was last read, so that it need not be read again.
CREATE TABLE files (
    folder BLOB NOT NULL,
    name BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    recording TEXT NOT NULL REFERENCES recordings,
    PRIMARY KEY (folder, name)
) STRICT;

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
    model_id TEXT,                     -- NULL for imported detections, as are the settings below
    classes TEXT NOT NULL,             -- JSON
    imgsz INTEGER,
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
    id INTEGER PRIMARY KEY,
    case_key TEXT NOT NULL REFERENCES cases,
    timeline TEXT NOT NULL,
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
    duration_s REAL NOT NULL,
    missing_s REAL NOT NULL,
    frame_count INTEGER NOT NULL,
    inferred_count INTEGER NOT NULL,
    coverage_pct REAL NOT NULL,
    instrument_pct REAL NOT NULL,
    unlabelled_pct REAL NOT NULL,
    transition_pct REAL NOT NULL,
    overlap_pct REAL NOT NULL,
    lead_in_s REAL,
    lead_out_s REAL,
    swap_count INTEGER NOT NULL,
    swaps_per_hour REAL NOT NULL,
    raw_coverage_pct REAL,
    raw_swap_count INTEGER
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
