"""Bring masks, marks, priors and region maps onto an image's grid."""
