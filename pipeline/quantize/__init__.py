"""What 8 bits do to a model, and which layers are to blame. Start at steps.py; tune/ takes the loss back."""
