"""Operating-room recordings in; a timeline of instruments and metrics for each case out."""

import os

__version__ = "0.1.0"

# Several libraries call out unless told not to before they are imported. Every process of ours imports this package
# first, so the switches stand here. They override the environment: nothing leaves the site.
OFFLINE_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "NNCF_CI": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "ULTRALYTICS_SAFE_LOAD": "1",  # a .pt file is a pickle: allow only the classes that make up a model
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}
os.environ.update(OFFLINE_ENVIRONMENT)
