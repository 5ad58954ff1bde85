import signal

# A shell starts background jobs with interrupts ignored, and the programs under test inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
