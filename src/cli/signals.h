// How every command ends when something outside stops it.
#pragma once

// From here on an interrupt removes the temporary files, says so, and ends the program by that
// signal; runners die with it. A closed pipe and a limit on file sizes become errors of a write.
void ob_signals_install(void);
