"""What a model's outputs mean. Each task is a `Task` record in a file of its own, and is listed here."""

from pipeline.tasks import (
    centernet,
    classify,
    detect,
    embedding,
    image,
    segment,
    text,
    text_regions,
    values,
    yolo_obb,
    yolo_pose,
    yolo_seg,
    yolov5,
    yolov8,
    yolox,
    yunet,
)
from pipeline.tasks.dense import task as dense
from pipeline.tasks.table import task as table
from pipeline.tasks.task import Task

# A model is recognised as the first that fits, so a task stands before those that would also take its outputs.
_IN_ORDER: list[Task] = [
    yolox.TASK,
    yolo_seg.TASK,
    yolo_obb.TASK,
    yolov5.TASK,
    yolov8.TASK,
    yolo_pose.TASK,
    yunet.TASK,
    detect.TASK,
    text.TASK,
    values.TASK,
    table.TASK,
    dense.TASK,
    centernet.TASK,
    text_regions.TASK,
    embedding.TASK,
    classify.TASK,
    segment.TASK,
    image.TASK,
]
TASKS = {task.name: task for task in _IN_ORDER}
