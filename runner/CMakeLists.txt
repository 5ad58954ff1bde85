# The runners.
