"""Stands in for LiteRT with a delegate. The real LiteRT computes on the CPU, and a fault can be planted behind it."""

import numpy as np
from ai_edge_litert import interpreter


class WithDelegate:
    """Takes the place of LiteRT's module. `fault` changes each stored output, but only where a delegate is in use."""

    def __init__(self, fault=None):
        self.fault, self.runs = fault, 0

    def load_delegate(self, path):
        return path

    def Interpreter(self, model_content, experimental_delegates):
        real = interpreter.Interpreter(model_content=model_content)
        invoke, get_tensor = real.invoke, real.get_tensor

        def counted():
            self.runs += 1
            invoke()

        real.invoke = counted
        if experimental_delegates and self.fault:
            real.get_tensor = lambda index: np.ascontiguousarray(self.fault(get_tensor(index)))
        return real
