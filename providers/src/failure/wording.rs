//! Patterns for the text in which providers report each kind of failure.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Some servers echo the whole request after the error, which always comes first.
const MAX_BYTES_READ: usize = 8 * 1024;

/// Compiles a pattern that matches any of `alternatives`, which are constants.
pub(super) fn any_of(alternatives: &[&str]) -> Regex {
    Regex::new(&alternatives.join("|")).expect("the built-in patterns are valid")
}

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $alternatives:expr;)*) => {
        $($(#[$doc])* static $name: LazyLock<Regex> = LazyLock::new(|| any_of(&$alternatives));)*
    };
}

patterns! {
    /// Links, whose paths name topics that the error is not about; escapes; code quotes.
    NOISE = [r#"https?://[^\s"']*"#, r"\\+[nrt]", r"\\"];
    GROUPED_NUMBER = [r"\b\d{1,3}(,\d{3})+\b"];
    /// The place of a message or block in the request, which may be any number, 413 and 429 too.
    POSITION = [r"\b((?:messages?|contents?|parts|input|tools|tool_calls|index)[.\[ ])(?:413|429)\b"];
    /// A count that happens to equal a status.
    COUNT_LIKE_STATUS = [r"\b(429|413) (tokens|input|output|in the|in your|of \w+ input|for the)"];

    BILLING = [
        "payment required|insufficient[ _](credits|quota|balance|funds)|credit balance",
        "more credits|can only afford|(monthly|spend|spending|credit|billing|budget) limit",
    ];
    MISCONFIGURATION = [
        "reasoning is mandatory",
        "context window.*(too small|minimum is)|(too small|minimum is).*context window",
    ];
    RATE_LIMIT = [
        r"\b(429|tpm|tpd|rpm)\b|rate[ _-]?limit|too many requests|quota|throttl",
        "(tokens|requests) per (sec|min|hour|day)|resource[_ ]exhausted|usage limit",
        "(daily|weekly|hourly) (token )?limit|too many tokens, please wait",
    ];
    /// A limit of the account or the project, which outlasts any pause within a turn.
    LASTING_LIMIT = ["quota project|api usage limits?|regain access"];
    /// Rate wording that means it, whatever the status.
    THROTTLING = [r"rate[ _-]?limit|too many requests|throttl|\b429\b|per (sec|min)"];
    LONG_CONTEXT_GATE = [
        "(extra usage|usage credits?) (is |are )?required for (long|1m) context",
        "long context (beta )?is not (yet )?available",
    ];
    TOO_MANY_MESSAGES = [
        r"'(messages|input|contents)'\W+array too long|too many (messages|input items|turns)",
        r"(number of|at most \d+|more than \d+|maximum of \d+) (messages|input items)\b[^.]{0,40}(exceed|allowed|per request)",
        r"(exceed\w*|over) the (maximum|max)( allowed)? (number of messages|message count)",
        r"'messages'.{0,60}(maximum number of items|length less than or equal to)|\bmessages: list should have at most",
    ];
    /// The model wrote a call that its own server could not parse. Another sample may be better.
    BAD_SAMPLE = ["tool_use_failed|output_parse_failed"];

    QUESTION = [r"^\W*(what|how|why|when|where|is|are|does|do|can|could|should|any\w*)\b.*\?"];
    /// What only a machine's report has: a figure, a body, an error's label.
    REPORT = [r"\d{3}|[{]|(error|exception|failed)\b.*:|\w(error|exception)|[a-z]_[a-z]"];
    DISCUSSION = [
        r"^[^.:]*\b(if|when|whenever|whether|how|why|we|i|my|our|should(n't)?|might|may)\b",
        r"\b(gracefully|handl(e|es|ing)|feature|docs|discuss\w*|explain\w*|avoid\w*)\b.*context",
        r"^\W*(fix|feat|add|implement|support|detect|prevent|improve|document)\b|gracefully",
    ];

    IMAGE = [
        r"(\b|_)images?(\b|_)[^.]{0,80}(exceed|too (large|big|small)|invalid|not (valid|supported))",
        r"\bimages?\b[^.]{0,80}(unsupported|corrupt|does not match|cannot be|could not be)",
        r"(invalid|unsupported|corrupt\w*|too many|at most \d+)[ _]([\w-]+ )?image",
        r"too much media|(number of|more than \d+) (images|documents)|up to \d+ images",
        r"(not|n't|unable to|failed to|error) (\w+ )?(process|decod|pars|download|support|load)\w* (\w+ ){0,2}image",
        r"image\.source|image_parse_error|image_url is only|no endpoints found that support image",
        "(not|n't) (a )?(support )?(vision|multi-?modal)|unknown variant .?(image|file|video|input_audio)",
        r"\b(pdf|document|audio|video)s?\b[^.]{0,60}(not (valid|supported|available)|unsupported|corrupt|password|could not be)",
        r"(invalid|unsupported|could not process|failed to (load|process|download)) (\w+ ){0,2}(pdf|document|audio|video|file)(\b|_)",
        r"(not|n't) support (the )?(pdf|document|audio|video|file|s3uri)|maximum of \d+ pdf pages|(pdf|document)\.source",
        "unsupported_file|cannot fetch content from|unable to download the file|expected to be either text or image_url",
        r"(the document has no pages|\bfile (\S+ )?(was )?not found|access the file \S+ or it may not exist)",
    ];
    TOKENS = [r"tokens?\b|context|prompt|\binput (is|length)|上下文"];

    /// Wordings that mean overflow wherever they stand.
    OVERFLOW = [
        "request_too_large|request exceeds the maximum size",
        r"\b413\b.*too large|too large.*\b413\b",
        "context[ _](length|window)[ _]exceeded|maximum context|context overflow:",
        "prompt (is )?too long|input is too long|model token limit|exceed context limit",
        "exceeds the available context size|maximum number of input tokens",
        "maximum number of tokens.*(exceeds|invalid_argument)",
        "(exceeds|invalid_argument).*maximum number of tokens",
        "context window.*(exceed|ran out of)|(exceed|ran out of).*context window",
        "maximum prompt length|max_prompt_tokens|prompt exceeds max length|range of input length",
        "input tokens exceed|longer than the model's context|input token count.*only supports",
        "input prompt.*too long|max_new_tokens.*must be <=",
        "上下文过长|上下文超出|上下文长度超|超出最大上下文|请压缩上下文",
    ];
    /// Looser wordings of overflow, which say that the input is over a limit.
    OVERFLOW_IDEA = [
        r#"(\b|_)(input|prompt|context|conversation|history|sequence)s?(\b|_)[^."]{0,60}(exceed|too[ _](long|large|big)|(longer|larger|greater) than|(over|above|beyond) (the|its)|surpass)"#,
        r#"\b(request|messages?|text|total)\b[^."]{0,60}(exceed|too (long|large)|more than|(longer|larger|greater) than)[^"]{0,60}(token|context)"#,
        r#"\btokens?\b[^."]{0,50}(exceed|more than|greater than)[^."]{0,40}(max|limit|context|model)"#,
        r#"(exceed|(not|n't) fit|too (long|large|big) for|(longer|larger|greater) than)[^."]{0,40}(context|token limit|(input|prompt|sequence) (token|length|limit)|max_(seq|model)_len|n_ctx)"#,
        r"context (length|size|window|limit)( \w+){0,2} (reached|full|exhausted)",
        r"too[ _]many[ _](\w+ )?tokens|token[ _]limit[ _](\w+ ){0,2}(exceeded|reached)|tokens_limit_reached",
        r"max tokens of \d+ exceeded",
        r"(input|prompt) (has|contains|is) [\d,]+ tokens[^.]{0,60}(limit|max|context (size|length|window))",
        "context_overflow|reduce the length of (the|your) (messages|prompt|input)",
        r"trying to keep the first \d+ tokens|current length is \d+ while limit",
        r"(input|prompt) (length|tokens)[^.]{0,40}must (be less|be at most|be <|have less)",
        r"inputs? must have less than \d+ tokens",
        "(输入|提示|上下文|对话).{0,12}(过长|超长|超过|超出|超限)",
    ];
    INPUT = [r"input|prompt|\bmessages\b[^'\x22]|conversation|history|total"];
    OUTPUT_LIMIT = [
        "max_?(completion_|output_?|new_)?tokens|(output|completion) token|tokens you requested",
    ];
    /// Something other than the prompt as a whole is too big, or too slow.
    OTHER_EXCESS = [
        "(string|array) too long|string_above_max_length|deadline exceeded",
        r"\d ?(bytes|[kmg]i?b)\b|time limit|timeout|\b(call_id|name|description)\b[^:]*(too long|exceed)",
    ];

    TOO_MANY_BYTES = [
        r"\b413\b|(payload|entity|body|content|request) (is |size )?too (large|big)",
        "(payload|body|request) (size|length)[^.]{0,40}(exceed|limit|larger)",
        r"(exceed|larger than|too large).{0,60}\d ?(bytes|[kmg]i?b)\b|length limit exceeded",
        "content'?: string too long",
    ];
    HISTORY = [
        "tool_use|tool_result|tooluse|toolresult|tool[ _]?call[ _]?(id|s)|call_id|role .?tool",
        "function[ _](call|response)|no tool (output|call) found|reasoning_content",
        "thought[ _]?signature|thinking.? (or \\S+ )?block|invalid .?signature.? in|thinking\\.signature",
        "expected .?thinking|required (following|.?reasoning.?) item|encrypted[ _]content|item with id",
        "alternate|first message must|(start|end) with a user|(last|unexpected) role|message order",
        "(content|text|blocks?|parts)[^.]{0,60}(non-empty|non-whitespace|is blank|is empty|be empty)",
        r"messages\W+\d+.{0,120}(extra inputs are not permitted|is unsupported|citation)|invalid document index",
        "encrypted_index|conversation blocks and tool result blocks|reasoning_details|missing namespace",
        "compaction.? (block|item)",
    ];
    TIMEOUT = [r"timed?[ _-]?out|deadline[ _]exceeded|^\W*(408|504|524)\b"];
    OUTAGE = [
        r"^\W*(409|425|5\d\d)\b|(status|code|http|error)\W{1,4}5\d\d\b",
        "overloaded|unavailable|bad gateway|internal (server )?error|server_error|at capacity",
        "hang up|econn|epipe|eai_again|broken pipe|network|fetch failed|try again later|temporar",
        "connection (error|reset|refused|closed|aborted)|disconnected|unexpected eof|loading model",
        r"modelstreamerrorexception|internalserverexception|modeltimeoutexception|\bapi_error\b",
        "error sending request|error decoding response body|dns error|failed to lookup|other side closed",
    ];
}

/// An error's text, normalised in case and spacing and prefixed with its HTTP status.
pub(super) struct Wording {
    pub(super) text: String,
    status: Option<u16>,
}

impl Wording {
    pub(super) fn new(message: &str, status: Option<u16>) -> Self {
        let text = message[..message.floor_char_boundary(MAX_BYTES_READ)]
            .to_lowercase()
            .replace("\\u003e", ">")
            .replace("\\u003c", "<")
            .replace("\\u0027", "'")
            .replace('’', "'")
            .replace('`', "");
        let text = NOISE.replace_all(&text, " ");
        let text = GROUPED_NUMBER
            .replace_all(&text, |number: &regex_lite::Captures<'_>| number[0].replace(',', ""));
        let text = POSITION.replace_all(&text, "${1}0");
        let status_word = status.map(|status| format!("{status}:"));
        let words: Vec<&str> =
            status_word.as_deref().into_iter().chain(text.split_whitespace()).collect();
        Self { text: words.join(" "), status }
    }

    fn has(&self, pattern: &Regex) -> bool {
        pattern.is_match(&self.text)
    }

    pub(super) fn is_billing(&self) -> bool {
        self.status == Some(402) || self.has(&BILLING)
    }

    pub(super) fn is_misconfiguration(&self) -> bool {
        self.has(&MISCONFIGURATION)
    }

    pub(super) fn is_rate_limit(&self) -> bool {
        RATE_LIMIT.is_match(&COUNT_LIKE_STATUS.replace_all(&self.text, ""))
    }

    /// Returns whether a rate limit is one that no pause within a turn cures.
    pub(super) fn is_lasting_limit(&self) -> bool {
        self.has(&LASTING_LIMIT)
            || (matches!(self.status, Some(400 | 401 | 403)) && !self.has(&THROTTLING))
    }

    pub(super) fn is_long_context_gate(&self) -> bool {
        self.has(&LONG_CONTEXT_GATE)
    }

    pub(super) fn is_too_many_messages(&self) -> bool {
        self.has(&TOO_MANY_MESSAGES) && !self.is_rate_limit()
    }

    pub(super) fn is_bad_sample(&self) -> bool {
        self.has(&BAD_SAMPLE)
    }

    /// Returns whether the text only discusses overflow, as a reply passed on as an error may.
    pub(super) fn is_prose(&self) -> bool {
        let is_talk = self.has(&QUESTION) || (self.has(&DISCUSSION) && !self.has(&REPORT));
        is_talk && self.is_overflow()
    }

    pub(super) fn is_refused_image(&self) -> bool {
        self.has(&IMAGE) && !(self.has(&OVERFLOW) && self.has(&TOKENS))
    }

    pub(super) fn is_overflow(&self) -> bool {
        let has = |word| self.text.contains(word);
        let sum_exceeds_context =
            has("exceed") && has("context") && (has("max_tokens") || has("input length"));
        let is_about_output = self.has(&OUTPUT_LIMIT) && !self.has(&INPUT);
        self.has(&OVERFLOW)
            || sum_exceeds_context
            || (self.has(&OVERFLOW_IDEA) && !is_about_output && !self.has(&OTHER_EXCESS))
    }

    pub(super) fn may_be_bytes(&self) -> bool {
        !self.has(&TOKENS) && (self.has(&TOO_MANY_BYTES) || self.text.contains("request"))
    }

    pub(super) fn is_too_many_bytes(&self) -> bool {
        self.has(&TOO_MANY_BYTES)
    }

    pub(super) fn is_refused_history(&self) -> bool {
        !matches!(self.status, Some(502 | 503 | 529)) && self.has(&HISTORY)
    }

    pub(super) fn is_timeout(&self) -> bool {
        self.has(&TIMEOUT)
    }

    pub(super) fn is_outage(&self) -> bool {
        !matches!(self.status, Some(400..=407 | 422)) && self.has(&OUTAGE)
    }
}
