import java.io.Serializable;
import java.time.Duration;
import org.apache.flink.api.common.serialization.SerializerConfigImpl;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.GlobalWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.evictors.CountEvictor;
import org.apache.flink.streaming.api.windowing.evictors.Evictor;
import org.apache.flink.streaming.api.windowing.evictors.TimeEvictor;
import org.apache.flink.streaming.api.windowing.triggers.ContinuousEventTimeTrigger;
import org.apache.flink.streaming.api.windowing.triggers.CountTrigger;
import org.apache.flink.streaming.api.windowing.triggers.DeltaTrigger;
import org.apache.flink.streaming.api.windowing.triggers.EventTimeTrigger;
import org.apache.flink.streaming.api.windowing.triggers.PurgingTrigger;
import org.apache.flink.streaming.api.windowing.triggers.Trigger;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.api.windowing.windows.Window;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Builds a WindowStep of cases.ts. The kind of window is known only at run time, hence the casts. */
@SuppressWarnings("unchecked")
final class Windows {
  private static final TypeInformation<Event> EVENT = Types.POJO(Event.class);
  private static final OutputTag<Event> LATE = new OutputTag<>("late", EVENT);

  static DataStream<String> apply(KeyedStream<Event, String> events, JsonNode step, Report report) {
    WindowedStream<Event, String, Window> windows = windowed(events, step, report).sideOutputLateData(LATE);
    if (step.has("allowedLateness")) windows.allowedLateness(millis(step, "allowedLateness"));
    if (step.has("evictor")) windows.evictor(evictor(step.get("evictor")));
    SingleOutputStreamOperator<String> results = evaluate(windows, step);
    report.observe(
        step.has("next") ? "first-late" : "late",
        results.getSideOutput(LATE).map(event -> Json.object("name", event.name)));
    if (!step.has("next")) return results;
    return apply(results.map(Windows::asEvent).keyBy(Cause::keyOf), step.get("next"), report);
  }

  static <T> WindowAssigner<T, Window> assigner(JsonNode spec) {
    WindowAssigner<?, ?> assigner =
        switch (spec.get("kind").asText()) {
          case "tumbling" -> TumblingEventTimeWindows.of(millis(spec, "size"), millis(spec, "offset"));
          case "sliding" ->
              SlidingEventTimeWindows.of(millis(spec, "size"), millis(spec, "slide"), millis(spec, "offset"));
          case "session" -> EventTimeSessionWindows.withGap(millis(spec, "gap"));
          case "dynamic-session" -> EventTimeSessionWindows.<Event>withDynamicGap(event -> event.gap);
          case "cumulative" -> new Cumulative(spec.get("step").asLong(), spec.get("steps").asLong());
          case "global" -> GlobalWindows.create();
          default -> throw new IllegalArgumentException(spec.toString());
        };
    return (WindowAssigner<T, Window>) assigner;
  }

  private static WindowedStream<Event, String, Window> windowed(
      KeyedStream<Event, String> events, JsonNode step, Report report) {
    JsonNode spec = step.get("assigner");
    if (spec.get("kind").asText().equals("count")) {
      long size = spec.get("size").asLong();
      WindowedStream<Event, String, ?> windows =
          spec.has("slide") ? events.countWindow(size, spec.get("slide").asLong()) : events.countWindow(size);
      return (WindowedStream<Event, String, Window>) windows;
    }
    WindowAssigner<Event, Window> assigner = assigner(spec);
    Trigger<Event, Window> trigger =
        step.has("trigger") ? trigger(step.get("trigger")) : assigner.getDefaultTrigger();
    return events.window(assigner).trigger(new WatchedTrigger<>(trigger, report));
  }

  private static Trigger<Event, Window> trigger(JsonNode spec) {
    Trigger<?, ?> trigger =
        switch (spec.get("kind").asText()) {
          case "time" -> EventTimeTrigger.create();
          case "count" -> CountTrigger.of(spec.get("count").asLong());
          case "continuous" -> ContinuousEventTimeTrigger.of(millis(spec, "interval"));
          case "delta" ->
              DeltaTrigger.<Event, Window>of(
                  spec.get("threshold").asDouble(),
                  (last, event) -> event.value - last.value,
                  EVENT.createSerializer(new SerializerConfigImpl()));
          case "weight" -> new WeightTrigger<>(spec.get("limit").asLong(), spec.get("delay").asLong());
          case "purging" -> PurgingTrigger.of(trigger(spec.get("of")));
          default -> throw new IllegalArgumentException(spec.toString());
        };
    return (Trigger<Event, Window>) trigger;
  }

  private static Evictor<Object, Window> evictor(JsonNode spec) {
    boolean after = spec.get("after").asBoolean();
    return spec.get("kind").asText().equals("count")
        ? CountEvictor.of(spec.get("keep").asLong(), after)
        : TimeEvictor.of(millis(spec, "keep"), after);
  }

  private static SingleOutputStreamOperator<String> evaluate(
      WindowedStream<Event, String, Window> windows, JsonNode step) {
    boolean sorted = step.get("sorted").asBoolean();
    String function = step.get("function").asText();
    return switch (function) {
      case "aggregate", "aggregate-with-merge" ->
          windows.aggregate(
              new Names(),
              new Result<String>((names, watermark) -> Names.arranged(names.iterator().next(), sorted)));
      case "reduce" ->
          windows.reduce(
              Event::combine,
              new Result<Event>((events, watermark) -> Names.arranged(Names.of(events), sorted)));
      case "process" ->
          windows.process(
              new Result<Event>(
                  (events, watermark) -> Names.arranged(Names.of(events), sorted) + " at " + watermark));
      default ->
          windows.aggregate(
              new Statistic(function.equals("own-mean") ? "mean" : function),
              new Result<Double>((values, watermark) -> values.iterator().next()));
    };
  }

  /** A result as the input of the next window, which takes all keys together. */
  private static Event asEvent(String result) throws Exception {
    JsonNode json = Json.MAPPER.readTree(result);
    Event event = new Event();
    event.name = json.get("key") + "@" + json.get("start");
    event.key = "0";
    event.value = json.get("value").asLong();
    return event;
  }

  static Duration millis(JsonNode spec, String field) {
    return Duration.ofMillis(spec.get(field).asLong());
  }

  private interface Value<T> extends Serializable {
    Object of(Iterable<T> contents, String watermark);
  }

  /** Gives a window's value the shape that it has in Tailrace. */
  private static final class Result<T> extends ProcessWindowFunction<T, String, String, Window> {
    private final Value<T> value;

    Result(Value<T> value) {
      this.value = value;
    }

    @Override
    public void process(String key, Context context, Iterable<T> contents, Collector<String> out)
        throws Exception {
      Object result = value.of(contents, Json.watermark(context.currentWatermark()));
      out.collect(
          context.window() instanceof TimeWindow window
              ? Json.object(
                  "key", Json.raw(key), "start", window.getStart(), "end", window.getEnd(), "value", result)
              : Json.object("key", Json.raw(key), "value", result));
    }
  }
}
