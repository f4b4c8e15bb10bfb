"""Rewards that use the structure of the rover task. They write `fitness`, [block, rover, lane]."""
