import java.io.Serializable;
import java.util.Collection;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.util.RawValue;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.util.Collector;

/** Collects what one case gave. The cluster runs in this JVM, so a static map reaches every task. */
record Report(int caseIndex) implements Serializable {
  private static final Map<Report, Collection<RawValue>> RESULTS = new ConcurrentHashMap<>();
  private static final Map<Report, Collection<String>> REACHED = new ConcurrentHashMap<>();

  /** Keeps each record of the stream with its timestamp and the watermark at which it came. */
  void observe(String output, DataStream<String> stream) {
    stream.process(new Observer(this, output), Types.VOID);
  }

  /** Notes that the case got into a situation which the cases are meant to cover. */
  void reached(String situation) {
    situations().add(situation);
  }

  String toJson() throws Exception {
    return Json.object("results", results(), "reached", situations());
  }

  private Collection<RawValue> results() {
    return RESULTS.computeIfAbsent(this, report -> new ConcurrentLinkedQueue<>());
  }

  private Collection<String> situations() {
    return REACHED.computeIfAbsent(this, report -> ConcurrentHashMap.newKeySet());
  }

  private static final class Observer extends ProcessFunction<String, Void> {
    private final Report report;
    private final String output;

    Observer(Report report, String output) {
      this.report = report;
      this.output = output;
    }

    @Override
    public void processElement(String record, Context context, Collector<Void> none) throws Exception {
      Cause cause = Cause.current();
      // A deliberate difference: Tailrace gives a global window's result the time of its cause.
      long time = context.timestamp() == Long.MAX_VALUE ? cause.time : context.timestamp();
      String watermark = Json.watermark(context.timerService().currentWatermark());
      String seen = Json.object("record", Json.raw(record), "time", time, "watermark", watermark);
      String result = Json.object("output", output, "turn", cause.turn(), "seen", Json.raw(seen));
      report.results().add(Json.raw(result));
    }
  }
}
