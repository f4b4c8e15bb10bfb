"""Environment × reward × optimiser. Nothing in this package knows a domain.

The interfaces are `environment.BatchedEnvironment`, `rewards.base.Reward`,
`optimisers.base.Trainer`, and the kernels' `Trajectories`. `training.Training` combines them.
"""
