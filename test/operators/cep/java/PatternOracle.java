import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.functions.TimedOutPartialMatchHandler;
import org.apache.flink.cep.pattern.MalformedPatternException;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Reads the cases of cases.ts from standard input, runs them, and prints a line of JSON for each. */
public final class PatternOracle {
  private static final int CASES_PER_JOB = 100;
  /** By case. The cluster runs in this JVM, so a static map reaches every task. */
  private static final Map<Integer, Queue<Object>> RESULTS = new ConcurrentHashMap<>();

  public static void main(String[] args) throws Exception {
    ObjectMapper mapper = new ObjectMapper();
    JsonNode cases = mapper.readTree(System.in);
    Configuration configuration = GlobalConfiguration.loadConfiguration(System.getProperty("flink.conf"));
    for (int first = 0; first < cases.size(); first += CASES_PER_JOB) {
      StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(1, configuration);
      for (int i = first; i < Math.min(first + CASES_PER_JOB, cases.size()); i++) {
        try {
          build(env, cases.get(i), i);
        } catch (MalformedPatternException refusal) {
          note(i, "refused", 0, Map.of());
        }
      }
      env.execute();
    }
    for (int i = 0; i < cases.size(); i++) System.out.println(mapper.writeValueAsString(RESULTS.get(i)));
  }

  private static void build(StreamExecutionEnvironment env, JsonNode testCase, int index) {
    RESULTS.put(index, new ConcurrentLinkedQueue<>());
    List<Letter> events = new ArrayList<>();
    for (JsonNode event : testCase.get("events")) events.add(Letter.of(event));
    long maxDelay = testCase.get("maxDelay").asLong();
    WatermarkStrategy<Letter> strategy = context -> new EveryMillisecond(maxDelay);
    var byKey =
        env.fromData(events, Types.POJO(Letter.class))
            .assignTimestampsAndWatermarks(strategy.withTimestampAssigner((event, unset) -> event.time))
            .keyBy(event -> event.key, Types.STRING);
    var pattern = Patterns.sequence(testCase.get("parts"), Patterns.skip(testCase.get("skip")));
    if (testCase.has("within")) pattern = pattern.within(Duration.ofMillis(testCase.get("within").asLong()));
    OutputTag<Letter> late = new OutputTag<>("late", Types.POJO(Letter.class));
    CEP.pattern(byKey, pattern)
        .sideOutputLateData(late)
        .process(new Recorder(index), Types.VOID)
        .getSideOutput(late)
        .filter(event -> note(index, "late", event.time, Map.of("event", List.of(event))));
  }

  private static boolean note(int index, String output, long time, Map<String, List<Letter>> match) {
    Map<String, List<String>> steps = new TreeMap<>();
    match.forEach((step, events) -> steps.put(step, events.stream().map(event -> event.name).toList()));
    return RESULTS.get(index).add(Map.of("output", output, "time", time, "steps", steps));
  }

  /** Flink settles all the deadlines that one watermark passes at once. This gives each its own, as Tailrace does. */
  private static final class EveryMillisecond implements WatermarkGenerator<Letter> {
    private final long maxDelay;
    private Long watermark;

    EveryMillisecond(long maxDelay) {
      this.maxDelay = maxDelay;
    }

    @Override
    public void onEvent(Letter event, long time, WatermarkOutput output) {
      if (watermark == null) watermark = time - maxDelay - 2;
      while (watermark < time - maxDelay - 1) output.emitWatermark(new Watermark(++watermark));
    }

    @Override
    public void onPeriodicEmit(WatermarkOutput output) {}
  }

  private static final class Recorder extends PatternProcessFunction<Letter, Void>
      implements TimedOutPartialMatchHandler<Letter> {
    private final int index;

    Recorder(int index) {
      this.index = index;
    }

    @Override
    public void processMatch(Map<String, List<Letter>> match, Context context, Collector<Void> none) {
      note(index, "match", context.timestamp(), match);
    }

    @Override
    public void processTimedOutMatch(Map<String, List<Letter>> match, Context context) {
      note(index, "timedOut", context.timestamp(), match);
    }
  }
}
