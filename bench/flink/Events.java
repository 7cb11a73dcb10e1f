import java.time.Instant;
import org.apache.flink.api.common.functions.MapFunction;

/** The twin of events.mjs: the event for each index. */
final class Events implements MapFunction<Long, Event> {
  private static final long FIRST_TIME = Instant.parse("2026-01-01T00:00:00Z").toEpochMilli();
  private static final int EVENTS_PER_MILLISECOND = 100;

  static volatile double cpuNsPerEvent;

  private final int count;
  private final int keys;
  private long cpuAtHalf;

  Events(int count, int keys) {
    this.count = count;
    this.keys = keys;
  }

  static int scatter(int n) {
    n = (n ^ (n >>> 16)) * 0x85ebca6b;
    n = (n ^ (n >>> 13)) * 0xc2b2ae35;
    return n ^ (n >>> 16);
  }

  @Override
  public Event map(Long number) {
    int index = number.intValue();
    if (index == count / 2) cpuAtHalf = cpuNs();
    if (index == count - 1) cpuNsPerEvent = (double) (cpuNs() - cpuAtHalf) / (index - count / 2);
    int random = scatter(index);
    Event event = new Event();
    event.key = (random >>> 1) % keys;
    event.amount = (scatter(random) >>> 1) % 1000;
    event.time = FIRST_TIME + index / EVENTS_PER_MILLISECOND;
    return event;
  }

  private static long cpuNs() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }
}
