"""The learners' stages. `game.py` describes the interface that they implement."""
