import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.api.windowing.windows.Window;
import org.apache.flink.util.Collector;

/** Builds the steps of cases.ts that have two inputs. */
final class Joins {
  static DataStream<String> interval(
      DataStream<Event> left, DataStream<Event> right, JsonNode step, Report report) {
    KeyedStream.IntervalJoined<Event, Event, String> joined =
        left.keyBy(Cause::keyOf)
            .intervalJoin(right.keyBy(Cause::keyOf))
            .between(Windows.millis(step, "from"), Windows.millis(step, "to"));
    if (step.get("fromExclusive").asBoolean()) joined.lowerBoundExclusive();
    if (step.get("toExclusive").asBoolean()) joined.upperBoundExclusive();
    long from = step.get("from").asLong();
    long to = step.get("to").asLong();
    return joined.process(
        new ProcessJoinFunction<Event, Event, String>() {
          @Override
          public void processElement(Event a, Event b, Context context, Collector<String> out)
              throws Exception {
            if (b.time - a.time == from || b.time - a.time == to) report.reached("pair on a bound");
            out.collect(Json.object("key", Json.raw(a.key), "left", a.name, "right", b.name));
          }
        });
  }

  static DataStream<String> window(
      DataStream<Event> left, DataStream<Event> right, JsonNode step, Report report) {
    WindowAssigner<Object, Window> assigner = Windows.assigner(step.get("assigner"));
    return left.join(right)
        .where(Cause::keyOf)
        .equalTo(Cause::keyOf)
        .window(assigner)
        .trigger(new WatchedTrigger<>(assigner.getDefaultTrigger(), report))
        .apply((Event a, Event b) -> result(a.key, a.name, b.name), Types.STRING);
  }

  static DataStream<String> coGroup(
      DataStream<Event> left, DataStream<Event> right, JsonNode step, Report report) {
    WindowAssigner<Object, Window> assigner = Windows.assigner(step.get("assigner"));
    boolean sorted = step.get("sorted").asBoolean();
    return left.coGroup(right)
        .where(Cause::keyOf)
        .equalTo(Cause::keyOf)
        .window(assigner)
        .trigger(new WatchedTrigger<>(assigner.getDefaultTrigger(), report))
        .apply(
            (Iterable<Event> a, Iterable<Event> b, Collector<String> out) -> {
              String key = (a.iterator().hasNext() ? a : b).iterator().next().key;
              out.collect(
                  result(key, Names.arranged(Names.of(a), sorted), Names.arranged(Names.of(b), sorted)));
            },
            Types.STRING);
  }

  /** Flink does not tell a join function its window, but the trigger has seen it. */
  private static String result(String key, String left, String right) throws Exception {
    TimeWindow window = Cause.current().window;
    return Json.object(
        "key", Json.raw(key), "start", window.getStart(), "end", window.getEnd(),
        "left", left, "right", right);
  }
}
