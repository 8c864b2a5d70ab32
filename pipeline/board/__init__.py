"""What the board and the vendor's tools say of a model, held against what prep made."""
