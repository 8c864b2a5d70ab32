"""Finds the scaling, colour order and fit that the network does best with, for `prep init` and for the stage."""
