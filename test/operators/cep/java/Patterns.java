import java.time.Duration;
import org.apache.flink.cep.nfa.aftermatch.AfterMatchSkipStrategy;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.WithinType;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** Builds Flink's pattern from the parts of a case. */
final class Patterns {
  static Pattern<Letter, Letter> sequence(JsonNode parts, AfterMatchSkipStrategy skip) {
    Pattern<Letter, Letter> pattern = null;
    for (JsonNode part : parts) {
      pattern = part.has("group") ? addGroup(pattern, part, skip) : addStep(pattern, part, skip);
      if (part.has("loop")) pattern = repeat(pattern, part.get("loop"));
      if (part.path("optional").asBoolean()) pattern = pattern.optional();
      if (part.has("gap")) pattern = pattern.within(gap(part), WithinType.PREVIOUS_AND_CURRENT);
    }
    return pattern;
  }

  static AfterMatchSkipStrategy skip(JsonNode skip) {
    if (skip.has("toFirst")) return AfterMatchSkipStrategy.skipToFirst(skip.get("toFirst").asText());
    if (skip.has("toLast")) return AfterMatchSkipStrategy.skipToLast(skip.get("toLast").asText());
    return switch (skip.asText()) {
      case "to-next" -> AfterMatchSkipStrategy.skipToNext();
      case "past-last" -> AfterMatchSkipStrategy.skipPastLastEvent();
      default -> AfterMatchSkipStrategy.noSkip();
    };
  }

  private static Pattern<Letter, Letter> addStep(
      Pattern<Letter, Letter> before, JsonNode part, AfterMatchSkipStrategy skip) {
    String name = part.get("name").asText();
    Pattern<Letter, Letter> step =
        switch (before == null ? "begin" : part.get("link").asText()) {
          case "begin" -> Pattern.begin(name, skip);
          case "next" -> before.next(name);
          case "followedBy" -> before.followedBy(name);
          case "followedByAny" -> before.followedByAny(name);
          case "notNext" -> before.notNext(name);
          default -> before.notFollowedBy(name);
        };
    return step.where(new Fits(part.get("letters").asText(), part.path("atLeast").asText(null)));
  }

  private static Pattern<Letter, Letter> addGroup(
      Pattern<Letter, Letter> before, JsonNode part, AfterMatchSkipStrategy skip) {
    Pattern<Letter, Letter> group = sequence(part.get("group"), AfterMatchSkipStrategy.noSkip());
    return switch (before == null ? "begin" : part.get("link").asText()) {
      case "begin" -> Pattern.begin(group, skip);
      case "next" -> before.next(group);
      case "followedBy" -> before.followedBy(group);
      default -> before.followedByAny(group);
    };
  }

  private static Pattern<Letter, Letter> repeat(Pattern<Letter, Letter> pattern, JsonNode loop) {
    int min = loop.get("min").asInt();
    if (loop.has("max")) pattern = pattern.times(min, loop.get("max").asInt(), gap(loop));
    else pattern = min == 1 ? pattern.oneOrMore(gap(loop)) : pattern.timesOrMore(min, gap(loop));
    if (loop.path("link").asText().equals("next")) pattern = pattern.consecutive();
    if (loop.path("link").asText().equals("followedByAny")) pattern = pattern.allowCombinations();
    if (loop.path("greedy").asBoolean()) pattern = pattern.greedy();
    return loop.has("until") ? pattern.until(new Fits(loop.get("until").asText(), null)) : pattern;
  }

  private static Duration gap(JsonNode owner) {
    return owner.has("gap") ? Duration.ofMillis(owner.get("gap").asLong()) : null;
  }

  /** The event's letter is one of these, and its value is not below that of a step's last event. */
  private static final class Fits extends IterativeCondition<Letter> {
    private final String letters;
    private final String atLeast;

    Fits(String letters, String atLeast) {
      this.letters = letters;
      this.atLeast = atLeast;
    }

    @Override
    public boolean filter(Letter event, Context<Letter> context) throws Exception {
      long least = 0;
      if (atLeast != null) for (Letter earlier : context.getEventsForPattern(atLeast)) least = earlier.value;
      return letters.indexOf(event.name.charAt(0)) >= 0 && event.value >= least;
    }
  }
}
