// What runs in a device's shell. It keeps to what dash, BusyBox and Android's mksh and toybox
// share.
#pragma once

// Prints the device's name and its system, a line each.
extern const char ob_script_describe[];

// The functions of the shell that stays open while opblame runs.
extern const char ob_script_functions[];

// Runs "$@" as a job. Its exit status says only that the link held until the job's end.
extern const char ob_script_job[];
enum { OB_JOB_ENDED = 199 };
#define OB_JOB_SIGN_OF_LIFE "opblame-alive"
