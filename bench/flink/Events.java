import java.time.Instant;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;

/** The twin of events.mjs. It counts for itself, so that the threads take the events in turns. */
final class Events extends RichMapFunction<Long, Event> {
  private static final long FIRST_TIME = Instant.parse("2026-01-01T00:00:00Z").toEpochMilli();
  private static final int EVENTS_PER_MILLISECOND = 100;

  private final int keys;
  private final int disorderMs;
  private final int parallelism;
  private final Stopwatch stopwatch;
  private int index;

  Events(Settings settings) {
    keys = settings.keys;
    disorderMs = settings.disorderMs;
    parallelism = settings.parallelism;
    stopwatch = new Stopwatch(settings.events / parallelism);
  }

  static int scatter(int n) {
    n = (n ^ (n >>> 16)) * 0x85ebca6b;
    n = (n ^ (n >>> 13)) * 0xc2b2ae35;
    return n ^ (n >>> 16);
  }

  static long timeAt(int index) {
    return FIRST_TIME + index / EVENTS_PER_MILLISECOND;
  }

  @Override
  public void open(OpenContext unused) {
    index = getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
  }

  @Override
  public Event map(Long unused) {
    stopwatch.tick();
    int random = scatter(index);
    int other = scatter(random) >>> 1;
    Event event = new Event();
    event.key = (random >>> 1) % keys;
    event.amount = other % 1000;
    event.time = timeAt(index) - (disorderMs == 0 ? 0 : (other >>> 10) % disorderMs);
    index += parallelism;
    return event;
  }
}
