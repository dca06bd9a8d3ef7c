"""Delivery outcomes and the choice of shipping mode, after Sim-to-Dec."""
