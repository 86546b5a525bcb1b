// Runs the self-test of stored, and then calls it once a second. Open the serial monitor at 115200 baud.
#include <stored.h>
#include <stored_self_test.h>

// The test's memory has all that a call needs, so this sketch uses it for both.
static stored_self_test_memory memory;

static uint32_t microseconds()
{
    return micros();
}

void setup()
{
    Serial.begin(115200);
    while (!Serial && millis() < 3000) {
    }

    const int failed = stored_self_test_in(&memory, microseconds);
    if (failed) {
        Serial.print(F("stored: FAILED at vector "));
        Serial.println(failed);
    } else {
        Serial.print(F("stored: passed; microseconds in the slowest call: "));
        Serial.println(memory.slowest);
    }
}

void loop()
{
    // Put your readings in memory.x; stored.h gives their order. Until then it holds the last test vector.
    stored_predict(memory.x, memory.y, &memory.work);
    Serial.println(memory.y[0], 4);
    delay(1000);
}
