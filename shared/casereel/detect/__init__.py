"""A YOLO model as a function from pictures to boxes, on OpenVINO or torch."""
