"""Pictures: reading them, fitting them to a size, and preprocessing them."""
