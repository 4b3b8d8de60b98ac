"""Who a change to contracts reaches, and the order in which to deploy it."""
