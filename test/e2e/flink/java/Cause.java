import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/**
 * The record or timer that a task is handling. Whatever is chained behind a keyed operator runs in
 * its thread, and so can tell what caused a result.
 */
final class Cause {
  private static final ThreadLocal<Cause> CURRENT = ThreadLocal.withInitial(Cause::new);

  long time;
  /** The time window whose timer is firing. */
  TimeWindow window;

  private boolean isTimer;
  private int turn;
  private long turnTime;
  private long turnWatermark;

  static Cause current() {
    return CURRENT.get();
  }

  /** The key selector of every case: Flink asks it for the key just before it hands over a record. */
  static String keyOf(Event event) {
    Cause cause = current();
    cause.time = event.time;
    cause.isTimer = false;
    return event.key;
  }

  /** Timers of equal time share a turn, along with the earlier ones that they set while they fire. */
  void timer(long time, long watermark) {
    if (!isTimer || watermark != turnWatermark || time > turnTime) {
      turn++;
      turnTime = time;
      turnWatermark = watermark;
    }
    this.time = time;
    isTimer = true;
  }

  /** Flink may fire the timers of one turn in any order. A record has no turn. */
  Integer turn() {
    return isTimer ? turn : null;
  }
}
