"""Every default and limit that a user can meet."""

STORE = "casereel-data"

THRESHOLD = 0.25
MAX_GAP_S = 0.5
MIN_BOUT_S = 1.0
SPARSE_MAX_GAP_INTERVALS = 1.5
SPARSE_MIN_BOUT_INTERVALS = 2.0

UNLABELLED = "unlabelled"
TRANSITION = "transition"
ASSISTING_CLASSES = ("grasper", "retractor")
TRANSITION_CLASSES = (TRANSITION, "no instrument")
CONTEXT_CLASSES = ("hand", "left hand", "right hand", "endoscope", "cannula", "trocar")

MIN_BOUT_LEVELS_S = (0.5, 1.0, 2.0, 5.0)
BOUT_LENGTH_EDGES_S = (1, 2, 5, 10, 30, 90, 300)
UNDONE_S = 3.0  # a swap and the swap back, this close together, are likelier the detector's than the surgeon's
STILL_DIAGONALS_PER_S = 0.02
SEEN_KEYPOINT = 0.5
HEAT_COLUMNS, HEAT_ROWS = 24, 14
SWAP_CLIP_MARGIN_S = 5.0
CLIP_HEIGHT = 1080

SURE = 0.6  # with an instrument this confident, the second stage is not asked
IDLE_THRESHOLD = 0.5
IDLE_KINDS = ("hand only", "entering or leaving", "empty field", "ambiguous", "instrument in view")
SURVEY_FRAMES, TRAINING_FRAMES = 100, 600
PRECISION_FLOOR = 0.9
MAX_CAMERAS = 8

KEPT_CONFIDENCE = 0.05
MAIN_CAMERA = "main"
PARTIAL_MISSING_SHARE = 0.01
NEIGHBOUR_S = 600

PRECISIONS = ("fp32", "bf16", "fp16", "int8")
# INT8 lowers confidences throughout, so one sample of easy footage says less about the next case.
CHECK_AGREEMENT = {"bf16": 0.97, "fp16": 0.97, "int8": 0.99}
CHECK_MIN_BOXES = 200
CHECK_FRAMES = 600

LABEL_SET = "default"
ROUND_FRAMES = 20
UNCERTAIN = (0.3, 0.5)
HELD_OUT_SHARE = 0.2
FEW_EXAMPLES = 10
TRACK_INTERVAL_S = 0.5  # of a labelled video's interpolated frames, one in so long joins the label set
EPOCHS, BATCH, IMGSZ = 40, 8, 640
WEIGHTS_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
MATCH_IOU = 0.5
SCORECARD = {
    "precision": ("over", 0.90),
    "recall": ("over", 0.92),
    "f1": ("over", 0.91),
    "lowest class recall": ("over", 0.80),
    "unlabelled": ("under", 0.15),
    "coverage": ("over", 0.90),
}
KEYPOINT_TOLERANCE = 0.1  # of the box's diagonal

MAX_LABEL_BYTES = 512 << 20  # all of a dataset's label files, unpacked
MAX_IMAGE_BYTES = 128 << 20
MAX_ARCHIVE_BYTES = 64 << 30  # unpacked
MAX_LABEL_FILES = MAX_LABELLED_IMAGES = 2_000_000
MAX_SHAPES = 5_000_000
MAX_KEYPOINTS = 200
MAX_ROUND_FRAMES = 2000
MAX_PROFILE_BYTES = 1 << 20
MAX_DETECTIONS_BYTES = 2 << 30
MAX_CLASSES = 2000
MAX_IMGSZ = 4096
MAX_PICTURE_PIXELS = 8192 * 8192
MAX_NAME_LENGTH = 200
MAX_PHASES, MAX_PHASE_HOURS = 200, 48
PHASE_FILE_FPS = 25  # Cholec80's
BACKBONE, BACKBONE_URL = "dinov2-small", "https://huggingface.co/facebook/dinov2-small/resolve/main"
BACKBONE_PX = 224
PHASE_UPDATES, TUNING_FRAMES, TUNING_EPOCHS, TUNED_BLOCKS, STUDY_FOLDS = 1000, 4000, 3, 2, 4
DOUBTFUL = 0.7  # a proposed phase that is less likely than this is marked for review
OUTSIDE = "outside the body"
NO_DETECTOR = "no detector"
MAX_SHEET_BYTES = 64 << 20  # unpacked
MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 200_000, 200
MAX_SEGMENTS = 100
MAX_GROUPS = 1000

BLOCK_BYTES = 16 << 20
MAX_MODEL_BYTES = 2 << 30

HOST, PORT = "127.0.0.1", 8000
ROLES = ("uploader", "analyst", "reviewer", "admin")
SESSION_HOURS = 12
ABANDONED_DAYS = 14
MAX_DAYS = 36_500
MAX_UPLOAD_BYTES = 1 << 40
MAX_BATCH_FILES = 20_000
MAX_PAGE_ROWS = 10_000

SQL_SECONDS = 30
SQL_MEMORY_MB = 2048
SQL_ROWS = 5_000_000
MAX_SQL_LENGTH = 100_000
MAX_RESULT_BYTES = 1 << 30
