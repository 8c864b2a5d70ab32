"""Which colour order and scaling the network does best with. `prep init` and the stage share the search."""
