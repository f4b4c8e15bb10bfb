"""The rover domain, in which teams of rovers learn to observe points of interest (POIs)."""
