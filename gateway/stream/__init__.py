"""The running gateway: the Faust app and the transactional loop."""
