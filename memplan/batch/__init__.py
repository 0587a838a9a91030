"""Many solves, on this machine or on a cluster. Worker processes import only `task` and `child`."""
