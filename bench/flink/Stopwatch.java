import java.io.Serializable;

/** The twin of stopwatch.mjs. */
final class Stopwatch implements Serializable {
  private final int count;
  private int seen;
  private int next;

  Stopwatch(int count) {
    this.count = count;
    next = count / 2;
  }

  void tick() {
    if (++seen == next) read();
  }

  private void read() {
    long cpuNs = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    String mark = seen == count ? "end" : "half";
    System.out.println(
        String.format("{\"mark\":\"%s\",\"cpuNs\":%s,\"wallNs\":%s}", mark, cpuNs, System.nanoTime()));
    next = count;
  }
}
