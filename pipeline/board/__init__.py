"""What the board and the vendor's tools say of a model, compared with what prep made."""
