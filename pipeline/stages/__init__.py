"""The stages of `prep run`. `order` lists them; each lies in a file, or in a folder with its rules."""
