import java.time.Duration;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The twins of the files in workloads/ that have the names of these methods. */
final class WindowWorkloads {
  private static final String PREFIX = "user-";

  static DataStream<Result> tumbling(DataStream<Event> events) {
    return events
        .keyBy(event -> event.key)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .aggregate(new Sum(), new ToResult());
  }

  static DataStream<Result> sliding(DataStream<Event> events) {
    return events
        .keyBy(event -> event.key)
        .window(SlidingEventTimeWindows.of(Duration.ofSeconds(60), Duration.ofSeconds(5)))
        .aggregate(new Count(), new ToResult());
  }

  static DataStream<Result> session(DataStream<Event> events) {
    return events
        .keyBy(event -> event.key)
        .window(EventTimeSessionWindows.withGap(Duration.ofSeconds(3)))
        .aggregate(new Sum(), new ToResult());
  }

  static DataStream<Result> strings(DataStream<Event> events) {
    return events
        .map(Payment::of)
        .keyBy(payment -> payment.user)
        .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
        .aggregate(new SumOfPayments(), new UserToResult());
  }

  public static class Payment {
    public String user;
    public int amount;

    static Payment of(Event event) {
      Payment payment = new Payment();
      payment.user = PREFIX + event.key;
      payment.amount = event.amount;
      return payment;
    }
  }

  /** Changed in place, to spare Flink a boxed number for each event. */
  public static class Total {
    public long sum;
  }

  private abstract static class Totals<In> implements AggregateFunction<In, Total, Total> {
    @Override
    public Total createAccumulator() {
      return new Total();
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

  private static final class Sum extends Totals<Event> {
    @Override
    public Total add(Event event, Total total) {
      total.sum += event.amount;
      return total;
    }
  }

  private static final class Count extends Totals<Event> {
    @Override
    public Total add(Event event, Total total) {
      total.sum++;
      return total;
    }
  }

  private static final class SumOfPayments extends Totals<Payment> {
    @Override
    public Total add(Payment payment, Total total) {
      total.sum += payment.amount;
      return total;
    }
  }

  private static final class ToResult implements WindowFunction<Total, Result, Integer, TimeWindow> {
    @Override
    public void apply(Integer key, TimeWindow window, Iterable<Total> totals, Collector<Result> out) {
      out.collect(Result.of(key, window.getEnd(), totals.iterator().next().sum));
    }
  }

  private static final class UserToResult implements WindowFunction<Total, Result, String, TimeWindow> {
    @Override
    public void apply(String user, TimeWindow window, Iterable<Total> totals, Collector<Result> out) {
      int key = Integer.parseInt(user, PREFIX.length(), user.length(), 10);
      out.collect(Result.of(key, window.getEnd(), totals.iterator().next().sum));
    }
  }
}
