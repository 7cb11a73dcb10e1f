import org.apache.flink.api.connector.sink2.SinkWriter;

/** The twin of the checksum sink in job.mjs. */
final class Checksum implements SinkWriter<Result> {
  /** The clock is read for one result in so many, which costs next to nothing. */
  private static final int RESULTS_PER_LOOK = 256;

  private final long halfTime;
  private long results;
  private int hash;
  private int checkpoints;
  private long lastNs;
  private long longestGapNs;

  Checksum(Settings settings) {
    halfTime = Events.timeAt(settings.events / 2);
  }

  @Override
  public void write(Result result, Context context) {
    int keyAndEnd = Events.scatter(Events.scatter(result.key) + (int) result.end);
    hash += Events.scatter(keyAndEnd + (int) result.value);
    if (++results % RESULTS_PER_LOOK != 0 || result.end < halfTime) return;
    long now = System.nanoTime();
    if (lastNs != 0) longestGapNs = Math.max(longestGapNs, now - lastNs);
    lastNs = now;
  }

  @Override
  public void flush(boolean endOfInput) {
    checkpoints++;
  }

  @Override
  public void close() {
    System.out.println(
        String.format(
            "{\"results\":%s,\"hash\":%s,\"checkpoints\":%s,\"longestGapMs\":%s}",
            results, hash, checkpoints, longestGapNs / 1e6));
  }
}
