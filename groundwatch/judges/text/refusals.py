"""Sentences that assert nothing about the world: refusals and pleasantries, in the common languages."""

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.IGNORECASE)


SOURCES = (
    r"(?:(?:the|these|those|this|my|our|your|any|provided|given|available|retrieved|supplied|above|other|three) ){0,3}"
    r"(?:context|passages?|documents?|documentation|sources?|texts?|information|excerpts?|search results?|chunks?"
    r"|knowledge base|materials?|articles?|snippets?|docs|handbook)"
    r"(?: \d\b(?:,? (?:and )?\d\b){0,4})?(?: (?:you |I was )?(?:provided|given|above|available|I have))?"
)
_NOT = r"(?: not|n['’]t|not)"
_TELL = (
    r"(?:say|mention|specif|state|contain|provide|give|include|cover|address|discuss|answer|offer|explain|indicate"
    r"|describe|list|detail|tell|have(?! to))"
)
_REFUSAL = any_of(
    rf"\bI(?:['’]m| am| was)?(?: \w+ly)? (?:(?:do|did|ca|can|could|wo|will|have|was){_NOT}|unable|not able|not allowed)"
    r"(?: \w+){0,3}? (?:know|find|found|see|answer|help|assist|say|tell|provide|give|determine|locate|confirm|have"
    r"|share|discuss|verify|comment|advise|offer|access|do that)\b",
    r"\bI(?:['’]m| am) (?:not (?:sure|certain|aware)|unsure)|\bI (?:have|found|see) no\b"
    r"|\bI (?:must |have to )?decline",
    rf"\bwe (?:(?:do|could|can|were){_NOT}|are unable)(?: \w+){{0,3}}? (?:information|answer|know)\b",
    rf"^\W*(?:\w+, )?{SOURCES}(?: \w+ly)? (?:(?:do|does|did){_NOT}(?: \w+ly| seem to| appear to)? {_TELL}"
    r"|(?:is|are) (?:silent|insufficient)|(?:says?|contains?|gives?|provides?|makes?|has"
    r"|have) (?:no|nothing)\b|lacks?)",
    r"(?:\bnot?|n['’]t|\bnothing)\b.{0,80}\b(?:in|by|from) the (?:(?:provided|given|available|retrieved) \w+"
    r"|context\b(?! of)|passages?|documents|documentation|sources|knowledge base|search results)",
    rf"^\W*(?:none of|nothing in) {SOURCES}",
    r"^\W*(?:there(?: is|['’]s| was)(?: not|n['’]t)? )?(?:no|not enough|enough|insufficient)(?: \w+)? "
    r"(?:information|mention|answer|details)\b(?! (?:is|are|was|will be) (?!available|provided|given|found))",
    r"^\W*(?:unable to|cannot|can['’]t|(?:it is |it['’]s )?(?:not possible"
    r"|impossible) to) (?:answer|determine|say|find)",
    r"^\W*(?:unknown|n/a|no idea|not (?:sure|found|specified|stated|mentioned)"
    r"|no (?:\w+ )?(?:results|documents) found)\W*$",
    r"^(?!.*\b(?:if|when|unless|where)\b).{0,80} (?:is|are) not (?:\w+ly )?(?:specified|mentioned|stated)\W*$",
    rf"^(?:it|they) (?:do|does){_NOT}(?: \w+ly)? (?:specify|mention)\b",
    r"\b(?:outside|beyond) (?:of )?(?:my|the scope of (?:my|what|the (?:provided|doc)))|\bnot something I (?:can|know)",
    r"\b(?:question|this|that|answer) (?:cannot|can['’]t|could not) be (?:answered|determined|found)",
    # German, French, Spanish, Italian, Portuguese, Dutch.
    r"\b(?:ich (?:weiß|kann|konnte|habe|finde)|(?:weiß|kann|konnte|habe|finde) ich)\b.{0,60}\b(?:nicht|keine)\b",
    r"\bkeine (?:\w+ )?(?:informationen|angaben)\b|\bgibt keine passage, die\b",
    r"\bje (?:ne (?:sais|peux|trouve|dispose|suis)|n['’]ai) |\b(?:aucune |pas d['’])information",
    r"\bne (?:mentionn|précis)ent pas|\bno (?:lo )?(?:sé|puedo|pude|encuentro|encontré|tengo|dispongo|he encontrado)\b",
    r"\bno (?:hay|contienen?|proporcionan?) (?:suficiente )?información|\bno se (?:menciona|especifica)",
    r"\bnon (?:lo )?(?:so|posso|ho trovato|ho informazioni|sono in grado)\b",
    r"\bnão (?:sei|posso|consigo|consegui|encontrei|tenho|há informaç)",
    r"\b(?:ik (?:weet|kan|kon)|(?:weet|kan|kon) ik)\b.{0,60}\b(?:niet|geen)\b|\bgeen informatie",
    # Russian, Chinese, Japanese, Korean, Hindi, Arabic.
    r"\bне (?:знаю|могу|наш[её]л|нашла|удалось найти)|\bнет информации",
    r"我不知道|我不清楚|无法(?:回答|确定|找到)|無法(?:回答|確定)|(?:没有|沒有|未)(?:找到|提到|提及|相关信息)|找不到",
    r"[わ分]かりません|お答えできません|見つかりません|(?:情報|記載)[はが](?:ありません|されていません)",
    r"모르겠|찾을 수 없|답변(?:할|드릴) 수 없|정보가 없",
    r"मुझे (?:नहीं पता|पता नहीं)|जानकारी (?:उपलब्ध )?नहीं|उत्तर नहीं दे",
    r"لا أعرف|لا أعلم|لا يمكنني|لا أستطيع|لا توجد معلومات|لم أجد",
)
_PLEASANTRY = any_of(
    r"^\W*(?:sure(?: thing)?|certainly|of course|okay|ok|hello|hi|hey|dear \w+|(?:I['’]m |I am )?(?:so |very )?sorry"
    r"|unfortunately|I apologi[sz]e|no problem|you['’]re welcome|good (?:luck|morning|afternoon)|enjoy|cheers"
    r"|(?:best|kind) regards|I['’]m afraid)(?: there)?\W*$",
    r"^\W*(?:(?:that['’]s|that is|this is|what) an? )?(?:\w+ )?(?:great|good|excellent|interesting) question\W*$",
    r"^\W*(?:many )?thank(?:s| you)\b(?! to)[^\d,]*$|^\W*(?:I )?hope (?:this|that|it|you)\b|^\W*have a (?:\w+ )day",
    r"\blet (?:me|us) know\b[^\d]*$|\b(?:feel free|(?:do not|don['’]t) hesitate) to (?:ask|reach|contact|let)[^\d]*$",
    r"\b(?:happy|glad|here) to (?:help|assist)\b[^\d]*$|^\W*(?:I apologi[sz]e|(?:I['’]m )?sorry) (?:for|about|to hear)",
    r"^\W*if you (?:have|need) (?:any )?(?:other|more|further|additional) (?:questions|help|assistance)[^\d]*$",
    r"^\W*(?:gerne|hallo|vielen dank|danke|(?:es )?tut mir leid|bonjour|merci|bien sûr"
    r"|(?:je suis )?désolée?|hola|gracias"
    r"|claro|lo siento"
    r"|grazie|mi dispiace|obrigad[oa]|desculpe|спасибо|извините|धन्यवाद|شكرا|감사합니다|죄송합니다"
    r"|谢谢|[你您]好|很?抱歉|对不起|ありがとうございます|申し訳ありません"
    r"|gute frage|bonne question|buena pregunta)\W*$",
    r"^\W*(?:ich hoffe|j['’]espère|espero (?:que|haber)|spero|надеюсь|希望(?:这|对|能))",
)


def is_refusal(sentence: str) -> bool:
    """Whether the speaker, or their sources, do not know or will not say. A "no" about the world is an answer."""
    return bool(_REFUSAL.search(sentence))


def is_pleasantry(sentence: str) -> bool:
    return bool(_PLEASANTRY.search(sentence))
