import org.apache.flink.api.connector.sink2.SinkWriter;

/** The twin of checksum.mjs, as a sink. */
final class Checksum implements SinkWriter<Result> {
  /** The cluster runs in this JVM, so the main method can read the sums here. */
  static volatile Checksum finished;

  long results;
  int hash;
  int checkpoints;

  @Override
  public void write(Result result, Context context) {
    results++;
    int keyAndEnd = Events.scatter(Events.scatter(result.key) + (int) result.end);
    hash += Events.scatter(keyAndEnd + (int) result.value);
  }

  @Override
  public void flush(boolean endOfInput) {
    checkpoints++;
    if (endOfInput) finished = this;
  }

  @Override
  public void close() {}
}
