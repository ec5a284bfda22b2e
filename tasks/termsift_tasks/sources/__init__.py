"""Where the signals of a replication come from: a simulated system or measurements."""
