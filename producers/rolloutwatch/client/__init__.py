"""What runs in a trainer's process: the calls, the queue behind them and the thread that empties it."""
