"""How prompt templates speak, in English and the other languages that most apps are written in."""

import re

CONTEXT_WORD = (
    r"(?:\b(?:context[eo]?s?|contest[oi]|kontekst\w*|kontext\w*|documents?|docs|documentation|document[oi]s?|documenten"
    r"|dokument\w*|sources?|passages?|excerpts?|extracts?|snippets?|chunks?|references?|knowledge|information(?:en|s)?"
    r"|results|notes|articles?|evidence|facts|background|material|summaries|pages|quellen?|ausz[üu]ge?n?|abschnitte?n?"
    r"|textstellen|extraits?|fuentes?|fragment[oi]s?|pasajes|informaci[oó]n|informações|informazioni|informatie"
    r"|handbook|manual|faqs?|retrieved|what we know|(?<=the )text(?= below| above)"
    r"|font[ei]s?|trechos|bronnen|källor|źródła|bağlam|контекст\w*|документ\w*|источник\w*|фрагмент\w*)\b"
    r"|コンテキスト|文脈|資料|参考|文書|情報|上下文|背景|文档|资料|已知信息|知识|문맥|컨텍스트|문서|자료|السياق|संदर्भ)"
)
QUESTION_WORD = (
    r"(?:(?:the |my |new |current |latest |original |actual |user(?:'s)?[ _]?|customer(?:'s)? |follow[ -]?up )*"
    r"(?:question|query|input|message|request)(?: is| was| from the user)?|q|user(?: asks| asked)?|human|customer"
    r"|(?:nutzer|benutzer|kunden)?frage|anfrage|pregunta|consulta|pergunta|domanda|vraag|fråga|pytanie|soru|вопрос"
    r"|(?:ユーザーの)?質問|(?:用户)?问题|問題|질문|السؤال|प्रश्न)"
)
ANSWER_WORD = (
    r"(?:(?:helpful |final |your |detailed |short |standalone |refined |original |existing "
    r"|new )?(?:answer|response|reply)(?: in [\w ]{1,20})?"
    r"|standalone question|a|assistant|ai|antwort|réponse|respuesta|resposta|risposta|antwoord|svar|odpowiedź|cevap"
    r"|ответ|回答|答案|答え|답변|الإجابة|उत्तर)"
)
QUESTION_MARKS = ("?", "？", "؟", "か。")

_OPEN = r"[ \t#*=\[【<-]{0,12}"
_CLOSE = r"[*\]】]{0,3}[ \t]?[:：][*]{0,2}|[\]】]|[ \t#*=-]{0,12}(?=\n|\Z)"


def label(word: str) -> re.Pattern[str]:
    """A word that opens a line, as `Word:`, `**Word:**`, `## Word` or `[Word]`."""
    return re.compile(rf"^{_OPEN}{word}(?:{_CLOSE})", re.IGNORECASE | re.MULTILINE)


MENTIONS_CONTEXT = re.compile(CONTEXT_WORD, re.IGNORECASE)
QUOTED_QUESTION = re.compile(r"""(?:question|query|asks|asked)[ ,:]{1,3}["“']([^\n]{1,1000}?\?)["”']""", re.IGNORECASE)
NOTHING_FOUND = re.compile(
    r"\W{0,4}(?:none|n/a|empty|(?:no|nothing) [^\n.]{0,40}\b(?:found|available|results?|matches|documents"
    r"|context)\b[^\n.]{0,40}"
    r"|nothing found|)\W{0,4}",
    re.IGNORECASE,
)
QUESTION_TAG = re.compile(r"(?:user[_-])?(?:question|query|input|message|request)|frage|pregunta")
QUESTION_LABEL = label(QUESTION_WORD)
ANSWER_LABEL = label(ANSWER_WORD)
HISTORY_LABEL = label(
    r"(?:(?:chat|conversation|message)[ _]history|history(?=:)|(?:previous |current )conversation"
    r"|conversation(?: so far)?)"
)
RULES_LABEL = label(
    r"(?:instructions?|rules|guidelines|requirements|constraints|task|(?:output |answer "
    r"|response )?format|important|remember)"
)
RULE = re.compile(r"""[ \t]*(?:([-=*_#~+<>])\1{2,}+|```\w*|\"\"\"|''')[ \t]*""")
"""A line that only divides or fences."""
START_MARK = re.compile(r"[ \t#*=\[<-]{0,20}(?:BEGIN|START)\b[A-Z _]{0,30}[ \t#*=\]>-]{0,20}")
END_MARK = re.compile(
    rf"^[ \t#*=\[<-]{{0,20}}(?:(?:/|end(?: of)?(?: the)?[ _])\s?\w{{0,12}} ?{CONTEXT_WORD}[^\n.]{{0,20}}"
    r"|(?-i:END\b[A-Z _]{0,30})[ \t#*=\]>-]{0,20})$",
    re.IGNORECASE | re.MULTILINE,
)

_DIRECTS = re.compile(
    r"(?:please |now,? |then,? |only |always |never |do not |don't |just |important: |instructions?: |note: )*"
    r"(?:answer|reply|respond|use|using|cite|quote|keep|be|given|based|provide|give|write|include|say|make|think|refer"
    r"|rely|base|read|considering|consider|according|mention|stick|stay|ignore|if|when|from|with|you|your"
    r"|remember|avoid"
    r"|format|end|invent|guess|add|state|explain|help|try|ground)\b(?!:)",
    re.IGNORECASE,
)
_ABOUT_THE_TASK = re.compile(
    r"\b(?:answers?|answering|questions?|query|reply|respond|response|context|sources?|passages?|excerpts?|snippets?"
    r"|cite|citations?|concise(?:ly)?|brief(?:ly)?|sentences?|markdown|step by step|n[o']t know|unsure|not sure|say so"
    r"|make (?:\w+ )?up|invent|guess|prior knowledge|polite|friendly|helpful"
    r"|(?:above|provided|following|these|given) (?:documents?|information|notes|text)|(?:documents?"
    r"|information|notes|text) (?:above|below))\b",
    re.IGNORECASE,
)
_PERSONA = re.compile(
    r"you(?: are|'re) (?:an?|the|our|\w+,|\w+'s)\s|act as |your (?:task|job"
    r"|role) |du bist |sie sind ein|tu es |vous êtes un"
    r"|eres |você é |sei un|je bent |ты |あなたは|你是|당신은",
    re.IGNORECASE,
)
_ANSWER_VERB = re.compile(
    r"\b(?:(?:be)?antworte(?:n sie)?|réponds|répondez|responde|responda|contesta|rispondi|beantwoord|svara|odpowiedz"
    r"|ответь(?:те)?|отвечай(?:те)?)\b|(?:回答|答え)し?て(?:ください|下さい)"
    r"|请[^。]{0,30}回答|回答[^。]{0,6}问题|답변?(?:하세요|해 ?주세요)",
    re.IGNORECASE,
)
_FIRST_SENTENCE = re.compile(r"[\s*#•-]*+(?:\d+[.)] )?((?:[^.!?。\n]|\.(?=\w)){0,300})")


def is_instruction(text: str) -> bool:
    """Whether a paragraph opens by telling the model what to do. In doubt it does not: a lost chunk costs more."""
    match = _FIRST_SENTENCE.match(text)
    sentence = match[1] if match else ""
    if _PERSONA.match(sentence) or _ANSWER_VERB.search(sentence):
        return True
    return bool(_DIRECTS.match(sentence) and _ABOUT_THE_TASK.search(sentence))


def asks(text: str) -> bool:
    return text.rstrip(" \n\"'”»").endswith(QUESTION_MARKS)
