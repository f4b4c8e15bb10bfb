"""Rewards that need only trajectories. They write `fitness`, [block, agent, lane]."""
