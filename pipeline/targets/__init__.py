"""The boards, their number formats, and the back ends that compile a model for them."""
