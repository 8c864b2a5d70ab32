"""What a model's outputs mean. Each task is a `Task` record in a file of its own, and is listed here."""

from pipeline.tasks import classify, segment, yolov5, yolov8, yolox
from pipeline.tasks.task import Task

TASKS: dict[str, Task] = {
    task.name: task for task in (yolox.TASK, yolov5.TASK, yolov8.TASK, classify.TASK, segment.TASK)
}
