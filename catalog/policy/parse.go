package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"tarn/spec"
)

const (
	maxFilterBytes = 256 << 10
	// maxTests keeps a filter's depth, and that of Trino's SQL for it, well within any parser's stack.
	maxTests = 100
)

var (
	errTooLong = fmt.Errorf("it has more than %d tests or levels; list values with IN", maxTests)

	keywords = []string{"AND", "OR", "NOT", "IN", "IS", "NULL", "LIKE", "BETWEEN", "TRUE", "FALSE"}
	// The exponent's length bounds the work of reading a number exactly.
	number = regexp.MustCompile(`^-?(0|[1-9]\d{0,399})(\.\d{1,400})?([eE][-+]?\d{1,3})?$`)
	token  = regexp.MustCompile(`'(?:[^']|'')*'|"(?:[^"]|"")+"|-?\d(?:[eE][-+]|[\w.])*|[\pL_][\pL\pN_]*|<>|[<>!]=|\S`)
	prefix = regexp.MustCompile(`(?s)^((?:[^\\%_]|\\.)*)%$`)
	escape = regexp.MustCompile(`(?s)\\(.)`)

	comparisons = map[string]string{"=": "eq", "<>": "not-eq", "!=": "not-eq", "<": "lt", "<=": "lt-eq", ">": "gt", ">=": "gt-eq"}
)

// Parse reads a row filter: a condition such as country = 'US', or the JSON of an Iceberg expression.
func Parse(text string) (e *Expression, err error) {
	switch text = strings.TrimSpace(text); {
	case len(text) > maxFilterBytes:
		err = fmt.Errorf("it is longer than %d bytes", maxFilterBytes)
	case !utf8.ValidString(text):
		err = errors.New("it is not valid UTF-8")
	case strings.HasPrefix(text, "{"):
		e, err = fromJSON([]byte(text), 0)
	default:
		p := &parser{tokens: token.FindAllString(text, -1)}
		if e = p.disjunction(); len(p.tokens) > 0 {
			p.fail("AND, OR or the end")
		}
		err = p.err
	}
	if err == nil && e.size() > maxTests {
		err = errTooLong
	}
	if err != nil {
		return nil, spec.ErrBadRequest.Errorf("the row filter cannot be read: %w", err)
	}
	return e, nil
}

func (e *Expression) size() int {
	if e.Left == nil {
		return 1
	}
	return e.Left.size() + e.Right.size()
}

// parser keeps its first error, and has no tokens left after one.
type parser struct {
	tokens []string
	depth  int
	err    error
}

func (p *parser) stop(err error) {
	if p.tokens = nil; p.err == nil {
		p.err = err
	}
}

func (p *parser) fail(wanted string) {
	if len(p.tokens) == 0 {
		p.stop(fmt.Errorf("it ends where %s belongs", wanted))
	} else {
		p.stop(fmt.Errorf("it has %.60q where %s belongs", p.tokens[0], wanted))
	}
}

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) take(word string) bool {
	found := strings.EqualFold(p.peek(), word)
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.take(word) {
		p.fail(word)
	}
}

func (p *parser) disjunction() *Expression {
	return p.chain("or", func() *Expression { return p.chain("and", p.operand) })
}

func (p *parser) chain(word string, operand func() *Expression) *Expression {
	e := operand()
	for p.take(word) {
		e = &Expression{Type: word, Left: e, Right: operand()}
	}
	return e
}

func (p *parser) operand() *Expression {
	if p.depth++; p.depth > maxTests {
		p.stop(errTooLong)
	}
	defer func() { p.depth-- }()
	switch {
	case p.take("NOT"):
		return p.operand().negated()
	case p.take("("):
		defer p.expect(")")
		return p.disjunction()
	case p.take("TRUE"):
		return &Expression{Type: "true"}
	case p.take("FALSE"):
		return &Expression{Type: "false"}
	}
	e := &Expression{Term: p.name()}
	for p.take(".") {
		e.Term += "." + p.name()
	}
	if e.Type = comparisons[p.peek()]; e.Type != "" {
		p.take(p.peek())
		e.Value = new(p.constant())
		return e
	}
	is, not := p.take("IS"), p.take("NOT")
	if e = p.test(e, is); not {
		return e.negated()
	}
	return e
}

// test reads the rest of a test that is made of words.
func (p *parser) test(e *Expression, is bool) *Expression {
	switch {
	case is && p.take("NAN"):
		e.Type = "is-nan"
	case is:
		e.Type = "is-null"
		p.expect("NULL")
	case p.take("IN"):
		p.expect("(")
		for e.Type = "in"; e.Values == nil || p.take(","); {
			e.Values = append(e.Values, p.constant())
		}
		p.expect(")")
	case p.take("BETWEEN"):
		e.Type, e.Value = "gt-eq", new(p.constant())
		p.expect("AND")
		return both(e, &Expression{Type: "lt-eq", Term: e.Term, Value: new(p.constant())})
	case p.take("LIKE"):
		if match := prefix.FindStringSubmatch(p.constant().text); match == nil {
			p.stop(errors.New(`LIKE takes only a prefix, as in 'US%'; a backslash escapes any other "%" or "_"`))
		} else {
			e.Type, e.Value = "starts-with", &constant{escape.ReplaceAllString(match[1], "$1"), true}
		}
	default:
		p.fail("a comparison, IN, BETWEEN, LIKE or IS")
	}
	return e
}

func unquote(text string) string {
	return strings.ReplaceAll(text[1:len(text)-1], text[:1]+text[:1], text[:1])
}

func (p *parser) name() string {
	text := p.peek()
	switch {
	case len(text) > 1 && text[0] == '"':
		p.take(text)
		return unquote(text)
	case plainName.MatchString(text) && !slices.Contains(keywords, strings.ToUpper(text)):
		p.take(text)
	default:
		p.fail("a column's name")
	}
	return text
}

func (p *parser) constant() constant {
	// The column gives the type, so SQL's word for it says nothing new.
	_ = p.take("DATE") || p.take("TIMESTAMP") || p.take("UUID")
	text := p.peek()
	switch lower := strings.ToLower(text); {
	case len(text) > 1 && text[0] == '\'':
		p.take(text)
		return constant{unquote(text), true}
	case lower == "true" || lower == "false" || number.MatchString(text):
		p.take(text)
		return constant{text: lower}
	case lower == "null":
		p.stop(errors.New("nothing equals NULL; test for it with IS NULL"))
	default:
		p.fail("a number, TRUE, FALSE or a text in single quotes")
	}
	return constant{}
}
