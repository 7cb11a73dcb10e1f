import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.eventtime.BoundedOutOfOrdernessWatermarks;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.datastream.AsyncDataStream;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.async.AsyncFunction;
import org.apache.flink.streaming.api.functions.async.ResultFuture;

/** Reads the cases of cases.ts from standard input, runs them, and prints a line of JSON for each. */
public final class Oracle {
  /** Each case is a few tasks, and each task a thread. */
  private static final int CASES_PER_JOB = 100;

  public static void main(String[] args) throws Exception {
    JsonNode cases = Json.MAPPER.readTree(System.in);
    Configuration configuration = GlobalConfiguration.loadConfiguration(System.getProperty("flink.conf"));
    for (int first = 0; first < cases.size(); first += CASES_PER_JOB) {
      StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(1, configuration);
      for (int i = first; i < Math.min(first + CASES_PER_JOB, cases.size()); i++) {
        Report report = new Report(i);
        report.observe("main", build(env, cases.get(i), report));
      }
      env.execute();
    }
    for (int i = 0; i < cases.size(); i++) System.out.println(new Report(i).toJson());
  }

  private static DataStream<String> build(StreamExecutionEnvironment env, JsonNode testCase, Report report) {
    JsonNode step = testCase.get("step");
    DataStream<Event> left = input(env, testCase, "left");
    return switch (step.get("kind").asText()) {
      case "window" -> Windows.apply(left.keyBy(Cause::keyOf), step, report);
      case "process" -> {
        SingleOutputStreamOperator<String> main =
            left.keyBy(Cause::keyOf).process(new Reminders(step, report));
        report.observe("side", main.getSideOutput(Reminders.SIDE));
        yield main;
      }
      case "reduce" ->
          left.keyBy(Cause::keyOf)
              .reduce(Event::combine)
              .map(event -> Json.object("key", Json.raw(event.key), "value", event.name));
      case "interval-join" -> Joins.interval(left, input(env, testCase, "right"), step, report);
      case "window-join" -> Joins.window(left, input(env, testCase, "right"), step, report);
      case "co-group" -> Joins.coGroup(left, input(env, testCase, "right"), step, report);
      default -> throw new IllegalArgumentException(step.toString());
    };
  }

  private static DataStream<Event> input(StreamExecutionEnvironment env, JsonNode testCase, String input) {
    List<Event> events = new ArrayList<>();
    for (JsonNode event : testCase.get("events")) {
      if (event.get("input").asText().equals(input)) events.add(Event.of(event));
    }
    var maxDelay = Windows.millis(testCase, "maxDelay");
    WatermarkStrategy<Event> afterEachRecord =
        context ->
            new BoundedOutOfOrdernessWatermarks<>(maxDelay) {
              @Override
              public void onEvent(Event event, long time, WatermarkOutput output) {
                super.onEvent(event, time, output);
                onPeriodicEmit(output);
              }
            };
    DataStream<Event> timed =
        env.fromData(events, Types.POJO(Event.class))
            .assignTimestampsAndWatermarks(afterEachRecord.withTimestampAssigner((event, unset) -> event.time));
    if (!testCase.path("through").asText().equals("unordered")) return timed;
    return AsyncDataStream.unorderedWait(timed, new Later(), 10, TimeUnit.MINUTES);
  }

  private static final class Later implements AsyncFunction<Event, Event> {
    @Override
    public void asyncInvoke(Event event, ResultFuture<Event> result) {
      CompletableFuture.runAsync(() -> result.complete(List.of(event)));
    }
  }
}
