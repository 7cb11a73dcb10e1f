package tailrace.flink;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.core.io.InputStatus;

/**
 * Emits nothing, since the job's sources are in the children. It is where Flink puts barriers in, and its end is the
 * end of the job. The class that it extends supplies an enumerator, which is never asked for a split.
 */
final class IdleSource extends NumberSequenceSource {
  /** The operator behind the source is chained to it, so they share the thread of their task. */
  private static final ThreadLocal<CompletableFuture<Void>> END = ThreadLocal.withInitial(CompletableFuture::new);

  IdleSource() {
    super(0, 0);
  }

  static void end() {
    END.get().complete(null);
  }

  @Override
  public Boundedness getBoundedness() {
    return Boundedness.CONTINUOUS_UNBOUNDED;
  }

  @Override
  public SourceReader<Long, NumberSequenceSplit> createReader(SourceReaderContext context) {
    return new SourceReader<>() {
      @Override
      public InputStatus pollNext(ReaderOutput<Long> output) {
        return END.get().isDone() ? InputStatus.END_OF_INPUT : InputStatus.NOTHING_AVAILABLE;
      }

      @Override
      public CompletableFuture<Void> isAvailable() {
        return END.get();
      }

      @Override
      public List<NumberSequenceSplit> snapshotState(long checkpointId) {
        return List.of();
      }

      @Override
      public void start() {}

      @Override
      public void addSplits(List<NumberSequenceSplit> splits) {}

      @Override
      public void notifyNoMoreSplits() {}

      @Override
      public void close() {}
    };
  }
}
