package tailrace.flink;

import org.apache.flink.runtime.execution.SuppressRestartsException;

/** Carries the message for the user. It has no Java stack trace, so Flink's report ends with that message. */
final class JobFailure extends Exception {
  private JobFailure(String message) {
    super(message, null, false, false);
  }

  static Exception of(String message, boolean canPass) {
    return canPass ? new JobFailure(message) : new SuppressRestartsException(new JobFailure(message));
  }
}
