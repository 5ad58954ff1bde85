// Sessions on several threads take turns at what they share: devices, interruptions and what is
// known of installations. A thread gives up its turn while it waits for its own runner.
#pragma once

void ob_turn_take(void);
void ob_turn_leave(void);
