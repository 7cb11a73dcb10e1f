import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The twin of workloads/tumbling.mjs. */
final class TumblingWorkload {
  static DataStream<Result> query(DataStream<Event> events) {
    return events
        .keyBy(event -> event.key)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .aggregate(new Sum(), new ToResult());
  }

  /** Changed in place, to spare Flink a boxed number for each event. */
  public static class Total {
    public long sum;
  }

  private static final class Sum implements AggregateFunction<Event, Total, Total> {
    @Override
    public Total createAccumulator() {
      return new Total();
    }

    @Override
    public Total add(Event event, Total total) {
      total.sum += event.amount;
      return total;
    }

    @Override
    public Total merge(Total total, Total other) {
      total.sum += other.sum;
      return total;
    }

    @Override
    public Total getResult(Total total) {
      return total;
    }
  }

  private static final class ToResult implements WindowFunction<Total, Result, Integer, TimeWindow> {
    @Override
    public void apply(Integer key, TimeWindow window, Iterable<Total> totals, Collector<Result> out) {
      out.collect(Result.of(key, window.getEnd(), totals.iterator().next().sum));
    }
  }
}
